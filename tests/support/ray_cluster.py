"""A real Ray cluster on loopback."""

import os
import secrets
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

from tests.support.processes import background, free_port

# Ray would otherwise listen on the machine's outer address, and report its use.
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
ON_LOOPBACK |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


@contextmanager
def ray_cluster(workers, *options, hook="", **variables):
    """`hook` is code that each of its processes runs first."""
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as name:
        folder, port, client_port = Path(name), free_port(), free_port()
        (folder / "sitecustomize.py").write_text(hook)
        path = os.pathsep.join(filter(None, [name, os.environ.get("PYTHONPATH")]))
        command = [
            *(Path(sys.executable).with_name("ray"), "start", "--head", "--block"),
            *("--node-ip-address=127.0.0.1", f"--port={port}", f"--num-cpus={workers}"),
            *("--num-gpus=0", "--include-dashboard=false", "--disable-usage-stats"),
            *(f"--ray-client-server-port={client_port}", f"--temp-dir={folder}", *options),
            *("--min-worker-port=0", "--max-worker-port=0"),
        ]
        env = os.environ | ON_LOOPBACK | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"} | variables
        with background(command, folder / "start.log", env) as started:
            head = psutil.Process(started.process.pid)
            try:
                started.wait_for("Ray runtime started")
                address, client = f"127.0.0.1:{port}", f"ray://127.0.0.1:{client_port}"
                yield SimpleNamespace(address=address, client=client, folder=folder, head=head)
            finally:
                for process in [*head.children(recursive=True), head] if head.is_running() else ():
                    with suppress(psutil.Error):
                        process.kill()
