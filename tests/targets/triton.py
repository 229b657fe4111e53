"""The Triton server in NVIDIA's PyTriton wheel.

Their `tritonserver` wheel has only bindings. This one has the server and its Python backend.
"""

import os
import shutil
from contextlib import closing, contextmanager, suppress
from importlib import metadata
from pathlib import Path

import tritonclient.http

from tests.support.processes import background, free_port, wait_until
from tests.targets.installing import UV, from_conda_forge, output

_PYTHON = "3.11"
_SERVER = f"lib/python{_PYTHON}/site-packages/pytriton/tritonserver"


def install(folder):
    """With a node's ONNX Runtime, since int8 confidences differ a little between its releases."""
    # The backend embeds Python, and so needs one with a shared library.
    from_conda_forge(folder, f"python={_PYTHON}")
    into = *UV, "pip", "install", "--python", folder / "bin" / "python"
    output(*into, "--no-deps", "nvidia-pytriton==0.7.0")
    output(*into, f"onnxruntime=={metadata.version('onnxruntime')}", "numpy<2")
    triton = folder / _SERVER
    backends = triton / "backends"
    for file in (triton / "python_backend_stubs" / _PYTHON).iterdir():
        shutil.copy(file, backends / "python")
    (backends / "onnxruntime").mkdir()
    shutil.copy(Path(__file__).with_name("triton_backend.py"), backends / "onnxruntime/model.py")
    return folder


@contextmanager
def serving(folder, repository):
    """Gives a client. The server polls the repository."""
    triton, port = folder / _SERVER, free_port()
    command = [triton / "bin" / "tritonserver", f"--backend-directory={triton / 'backends'}"]
    command += [f"--model-repository={Path(repository).absolute()}"]
    command += ["--model-control-mode=poll", "--repository-poll-secs=1"]
    command += ["--http-address=127.0.0.1", f"--http-port={port}"]
    command += ["--allow-grpc=false", "--allow-metrics=false"]
    # The backend takes its packages from the first Python on PATH.
    python = {"PATH": f"{folder / 'bin'}:{os.defpath}", "LD_LIBRARY_PATH": folder / "lib"}
    with background(command, Path("triton.log"), os.environ | python) as server:
        server.wait_for("Started HTTPService")
        with closing(tritonclient.http.InferenceServerClient(f"127.0.0.1:{port}")) as client:
            # It says so just before it listens.
            wait_until(lambda: _is_ready(client))
            yield client


def _is_ready(client):
    with suppress(ConnectionRefusedError):
        return client.is_server_ready()
