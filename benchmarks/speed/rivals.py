"""MLServer and Avalanche, from an environment of their own, beside us on the same photos."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np

from benchmarks.support.clients import Client, in_turns
from benchmarks.support.machine import has_vnni, resident_megabytes
from benchmarks.support.nodes import node
from benchmarks.support.row import Row
from benchmarks.support.shop import Shop, accuracy_of
from onceseen_protocol.models.runtime import OnnxHead
from onceseen_protocol.models.store import file_name
from tests.support.processes import Background, background, free_port, run, wait_until

PEERS = Path(__file__).parents[1] / "peers"
_CLIENTS = 8


def peer_programs(shop: Shop, needs: str = "requirements") -> Path:
    folder = shop.scratch / f"peers-{needs}"
    if not folder.exists():
        uv = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
        wanted = "--python", folder, "--compile-bytecode", "-r", PEERS / f"{needs}.txt"
        subprocess.run([*uv, "pip", "install", *wanted], check=True)
    return folder / "bin"


@contextmanager
def _mlserver(shop: Shop, kind: str, file: Path) -> Iterator[tuple[Background, str]]:
    """On its defaults, but for where it listens and for logging each request."""
    folder, port = file.parent, free_port()
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    (folder / "settings.json").write_text(json.dumps({"host": "127.0.0.1", "debug": False} | ports))
    model = {"name": "onceseen", "implementation": f"mlserver_models.{kind}"}
    model |= {"parameters": {"uri": str(file)}}
    (folder / "model-settings.json").write_text(json.dumps(model))
    url, command = f"http://127.0.0.1:{port}", [peer_programs(shop) / "mlserver", "start", folder]
    scratch = {f"MLSERVER_{name}_DIR": str(shop.folder()) for name in ("METRICS", "ENVIRONMENTS")}

    def is_ready() -> bool:
        assert started.process.poll() is None, started.output
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/v2/models/onceseen/ready").is_success
        return False

    with background(command, folder / "log", peer_environment() | scratch) as started:
        wait_until(is_ready, 300, pause=0.5)
        yield started, url


def peer_environment() -> dict[str, str]:
    """Without the thread settings that importing Onceseen has made."""
    ours = "OMP_WAIT_POLICY", "OPENBLAS_THREAD_TIMEOUT"
    return {k: v for k, v in os.environ.items() if k not in ours} | {"PYTHONPATH": str(PEERS)}


def against_mlserver(shop: Shop) -> Iterator[Row]:
    head = OnnxHead((shop.home / "models" / file_name(shop.manifest.head)).read_bytes())
    size = head.embedding_size
    scores, _ = head.run(np.eye(size + 1, size, dtype=np.float32))
    linear, exported = shop.folder() / "head.npz", shop.folder() / "model.onnx"
    np.savez(linear, weights=scores[:-1] - scores[-1], bias=scores[-1], labels=shop.manifest.labels)
    run("export", "--home", shop.home, "--out", exported)
    photos = [photo.read_bytes() for photo in shop.photos(shop.test)[::40]]
    with ExitStack() as stack:
        ours = stack.enter_context(node(shop, shop.home))
        servers = [(ours, ours.url), stack.enter_context(_mlserver(shop, "InTorch", linear))]
        servers.append(stack.enter_context(_mlserver(shop, "InOnnx", exported)))
        clients = [Client(url, as_inference=True) for _, url in servers]
        labels = [[client.label(photo) for photo in photos[:20]] for client in clients]
        rates = in_turns(*(lambda c=client: c.rate(photos, _CLIENTS) for client in clients))
        memory = [resident_megabytes(started.process.pid) for started, _ in servers]
    goal = 2.5 if has_vnni() else 1.5
    for index, what in {1: "the float model in torch", 2: "our own ONNX file"}.items():
        faster, smaller = rates[0] / rates[index], memory[0] / memory[index]
        yield Row(
            f"Against MLServer with {what}, {_CLIENTS} clients",
            f"{faster:.2f} times ({rates[0]:.1f} against {rates[index]:.1f} images/s), in "
            f"{smaller:.0%} of the memory ({memory[0]:.0f} against {memory[index]:.0f} MB); "
            f"{np.equal(labels[0], labels[index]).sum()} of 20 labels agree",
            *((f"{goal} times, in 50%", faster >= goal and smaller <= 0.5) if index == 1 else ()),
        )


def against_avalanche(shop: Shop) -> Iterator[Row]:
    command = [peer_programs(shop) / "python", PEERS / "avalanche_slda.py", shop.grocery]
    ours = shop.seconds_to_learn
    printed = subprocess.check_output(command, env=peer_environment(), text=True)
    theirs, as_it_comes, tuned = json.loads(printed.splitlines()[-1])
    goal, accuracy = 2.5 if has_vnni() else 1.4, accuracy_of(shop.answers, shop.answers)
    yield Row(
        "Learning the grocery stream, against Avalanche's streaming LDA",
        f"{theirs / ours:.2f} times as fast ({ours:.0f} against {theirs:.0f} s)",
        f"{goal} times",
        theirs / ours >= goal,
    )
    measured = f"{accuracy:.1%} against {as_it_comes:.1%}, or {tuned:.1%} with its shrinkage tuned"
    yield Row("Test accuracy", measured, "no lower", accuracy >= max(as_it_comes, tuned))
