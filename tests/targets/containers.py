"""Building and running images with buildah, on a base that needs no registry."""

import json
import os
import shutil
import ssl
from contextlib import contextmanager

import psutil

from tests.support.images import ROOT
from tests.targets.installing import from_conda_forge, output

# It needs no cgroups, so it also works inside a container. The network is then this machine's.
_ISOLATION = "--isolation", "chroot"
_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
# How this machine reaches packages and the hub. buildah passes on the proxies by itself.
_PASSED_ON = "PIP_INDEX_URL", "PIP_DEFAULT_TIMEOUT", "HF_ENDPOINT", "HF_HUB_"


class Buildah:
    """With a store of its own, so that it leaves this machine's images alone."""

    def __init__(self, folder):
        self._folder = folder
        self._program = "buildah", "--root", folder / "images", "--runroot", folder / "running"

    def __call__(self, *arguments):
        return output(*self._program, *arguments).strip()

    def make_base(self):
        """Like the Dockerfiles' own: a small Debian 12, with Python 3.12 in /usr/local."""
        root = self._folder / "base"
        output("debootstrap", "--variant=minbase", "--include=ca-certificates", "bookworm", root)
        python = from_conda_forge(self._folder / "python", "python=3.12")
        shutil.copy(ssl.get_default_verify_paths().cafile, root / _AUTHORITIES.lstrip("/"))
        variables = {k: v for k, v in os.environ.items() if k.startswith(_PASSED_ON)}
        variables |= {"PIP_CERT": _AUTHORITIES, "SSL_CERT_FILE": _AUTHORITIES}
        variables["PATH"] = "/usr/local/bin:/usr/sbin:/usr/bin"
        container = self("from", "scratch")
        self("add", container, root, "/")
        self("add", container, python, "/usr/local")
        self("config", *(f"--env={name}={value}" for name, value in variables.items()), container)
        self("commit", "--rm", container, "base")

    def build(self, name):
        file, base = ROOT / "deploy" / "images" / f"{name}.Dockerfile", "BASE=localhost/base"
        options = "--pull-never", "--build-arg", base, "--file", file, "--tag", name
        self("build", *_ISOLATION, *options, ROOT)

    def configuration(self, image):
        return json.loads(self("inspect", "--type", "image", image))["OCIv1"]["config"]

    @contextmanager
    def container(self, image):
        name = self("from", "--pull-never", image)
        try:
            yield Container(self._program, name, self.configuration(image))
        finally:
            self("rm", name)


class Container:
    def __init__(self, buildah, name, configuration):
        self._buildah, self._name, self._configuration = buildah, name, configuration

    def command(self, *arguments, options=(), entrypoint=None, **settings):
        """What `docker run` would start, since `buildah run` passes over the image's command."""
        # The images listen on every address, which here would be this machine's.
        settings = {"host": "127.0.0.1"} | settings
        variables = [f"--env=ONCESEEN_{key.upper()}={value}" for key, value in settings.items()]
        program = entrypoint or self._configuration["Entrypoint"]
        run = *self._buildah, "run", *_ISOLATION, "--cap-drop=all", *options, *variables
        return [*run, self._name, "--", *program, *(arguments or self._configuration["Cmd"])]


def stop(process):
    """As `docker stop` does. Given the signal itself, buildah would kill its command outright."""
    started = psutil.Process(process.pid).children(recursive=True)
    next(each for each in started if each.name() == "onceseen").terminate()
    return process.wait(15)
