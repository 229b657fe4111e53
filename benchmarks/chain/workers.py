"""A simulation of scaling, since two cores cannot show it: the workers' encoder only sleeps."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import psutil

import onceseen
from benchmarks.support.cached_trainer import CachedTrainer
from benchmarks.support.row import Row
from benchmarks.support.shop import Shop
from onceseen_protocol.streams.folder import FolderStream
from tests.support.photos import write
from tests.support.processes import server
from tests.support.ray_cluster import ON_LOOPBACK, ray_cluster

# About what the default encoder takes on one core without VNNI.
_SECONDS = 0.25
_SLEEPING = """
import sys, time, zlib
if any("default_worker" in each for each in sys.orig_argv):
    import numpy as np
    from onceseen_protocol.models.runtime import OnnxEncoder
    def embed(self, pixels):
        time.sleep({seconds})
        return np.random.default_rng(zlib.crc32(pixels)).standard_normal({size}, np.float32)
    OnnxEncoder.__init__, OnnxEncoder.embed = lambda *_: None, embed
"""


class _Rates(NamedTuple):
    """In photos a second."""

    learning: float
    whole: float
    for_each_core: float


def simulated(shop: Shop) -> Iterator[Row]:
    photos = shop.photos(shop.train, shop.classes)
    with CachedTrainer(shop) as trainer:
        trainer.teach(photos[::400])
        size = trainer.model.head.embedding_size
    with patch.dict(os.environ, ON_LOOPBACK):
        one = _rates(shop, photos[1::25], 1, _SECONDS, size)
        many = _rates(shop, photos[1::2], 16, _SECONDS, size)
        unbound = _rates(shop, photos[1::2], 4, 0, size)
    for what, own, other, target in [
        ("embedding and learning", many.learning, one.learning, 12),
        ("from the queue to the published version", many.whole, one.whole, 0),
    ]:
        figures = f"{own / other:.1f} times ({own:.1f} against {other:.1f} photos/s)"
        what = f"Simulated: 16 workers against one, {what}"
        yield Row(what, figures, str(target or ""), own / other >= target if target else None)
    what = "With an encoder that takes no time: photos/s; photos for each CPU second of the trainer"
    yield Row(what, f"{unbound.whole:.0f}; {unbound.for_each_core:.0f}")


def _rates(shop: Shop, photos: list[Path], workers: int, seconds: float, size: int) -> _Rates:
    folder, hook = shop.folder(), _SLEEPING.format(seconds=seconds, size=size)
    with ray_cluster(workers, hook=hook) as cluster:
        given = "train", "--home", folder / "home", "--workers", cluster.address
        with server(*given, log=folder / "log", release_gate=False) as trainer:
            # Ray starts its workers when they are first needed.
            onceseen.send(
                shop.copy_of(shop.tuning_photos()[:: 400 // workers // 4]), folder / "home/stream"
            )
            trainer.wait_for("Published version 1", 300)
            process = psutil.Process(trainer.process.pid)
            # So that the producer's work is not counted.
            onceseen.send(shop.copy_of(photos), folder / "ready")
            with closing(FolderStream(folder / "ready")) as ready:
                records = [each.record for each in ready.read(len(photos) + 1)]
            started, used = time.perf_counter(), sum(process.cpu_times()[:2])
            write(folder / "home/stream", records)
            trainer.wait_for("Published version 2", 600)
            whole, used = time.perf_counter() - started, sum(process.cpu_times()[:2]) - used
            assert "Working on this machine" not in trainer.output, trainer.output
    learning = onceseen.status(folder / "home").history[-1].step_seconds["learn"]
    return _Rates(*(len(photos) / each for each in (learning, whole, used)))
