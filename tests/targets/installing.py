"""Getting other Pythons, and packages for them."""

import subprocess
import sys

UV = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_conda_forge(folder, *arguments):
    channel = "--override-channels", "--channel", "conda-forge"
    output("micromamba", "create", "--quiet", "--yes", "--prefix", folder, *channel, *arguments)
    return folder
