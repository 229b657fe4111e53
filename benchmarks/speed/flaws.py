"""Inspecting parts beside anomalib's PatchCore, on the same photos."""

import json
import subprocess
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.speed.rivals import PEERS, peer_environment, peer_programs
from benchmarks.support import parts as sets
from benchmarks.support.clients import Client, in_turns
from benchmarks.support.machine import peak_megabytes
from benchmarks.support.nodes import node
from benchmarks.support.parts import answers, scored, taught
from benchmarks.support.row import Row
from benchmarks.support.shop import Shop
from onceseen_protocol.models.store import FolderStore, read_pointer, read_release


def against_patchcore(shop: Shop) -> Iterator[Row]:
    python = peer_programs(shop, "anomalib") / "python"
    for parts in (sets.commutators(shop), sets.solar_cells(shop)):
        job = {"good": [p.path for p in parts.good], "test": [p.path for p in parts.test]}
        (path := shop.folder() / "job.json").write_text(json.dumps(job, default=str))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = python, PEERS / "patchcore.py", path
        with subprocess.Popen(command, env=peer_environment(), **pipes) as peer:
            yield from _compared(shop, parts, peer)


def _compared(shop: Shop, parts: sets.Parts, peer: subprocess.Popen) -> Iterator[Row]:
    theirs, name = json.loads(peer.stdout.readline()), parts.name
    # The encoder's export is no part of learning.
    taught(shop, parts.good[:1])
    started = time.perf_counter()
    home = taught(shop, parts.good)
    yield Row(
        f"{name}: learning {len(parts.good)} good photos", f"{time.perf_counter() - started:.0f} s"
    )
    own = scored(parts.test, [each.flaw_score for each in answers(home, parts.test)]).auroc
    other = scored(parts.test, theirs["scores"]).auroc
    what = f"AUROC, against PatchCore on {theirs['backbone']}"
    yield Row(what, f"{own:.3f} against {other:.3f}", "at least its", own >= other)

    def their_seconds(part: sets.Part) -> float:
        print(part.path, file=peer.stdin, flush=True)
        return float(peer.stdout.readline())

    with node(shop, home) as edge:
        photos = [part.path.read_bytes() for part in parts.test[:5]]
        own, other = in_turns(
            lambda: Client(edge.url).latency(photos),
            lambda: median(map(their_seconds, parts.test[:5])),
        )
        peak = peak_megabytes(edge.process.pid)
    measured = f"{other / own:.1f} times as fast ({own * 1000:.0f} against {other * 1000:.0f} ms)"
    yield Row(
        "One photo through a node, against PatchCore in its process",
        measured,
        "3",
        other / own >= 3,
    )
    yield Row("The node's peak memory", f"{peak:.0f} MB")

    store = FolderStore(taught(shop, parts.flawed, home=home) / "models")
    manifest = (release := read_release(store, read_pointer(store))).manifest
    update = sum(file.size for file in manifest.learned_files) + len(release.data)
    share = (size := update + manifest.encoder.cpu_file.size) / theirs["bytes"]
    measured = f"{share:.0%} ({size / 1e6:.0f} against {theirs['bytes'] / 1e6:.0f} MB)"
    yield Row("The whole model's bytes, with named flaws", measured, "20%", share <= 0.2)
    yield Row("What a node downloads for an update", f"{update / 1e6:.1f} MB", "5 MB", update < 5e6)
