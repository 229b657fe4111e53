"""The trainer's speed and memory."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.support.machine import bare_encoder_seconds, peak_megabytes
from benchmarks.support.row import Row
from benchmarks.support.shop import Shop
from tests.support.processes import run, server

_BARE_SAMPLE = 400


def throughput(shop: Shop) -> Iterator[Row]:
    """Nine batches, from a Kafka topic to the store. The bare encoder runs before and after."""
    photos, folder = shop.photos(shop.train), shop.folder()
    encoder, sample = shop.encoder_file(), shop.pixels(photos[:_BARE_SAMPLE])
    with shop.broker() as broker:
        stream = broker.topic()
        run("send", shop.train, "--to", stream, "--classes-per-batch", 9)
        before = bare_encoder_seconds(encoder, sample)
        launched = time.perf_counter()
        arguments = "--from", stream, "--home", folder / "home"
        with server("train", *arguments, log=folder / "log") as trainer:
            trainer.wait_for("Waiting for images")
            ready = time.perf_counter()
            trainer.wait_for("Published version 9", seconds=3600)
            done = time.perf_counter()
        bare = 2 * len(sample) / (before + bare_encoder_seconds(encoder, sample))
    running, cold = (len(photos) / (done - start) for start in (ready, launched))
    yield Row(
        "A running trainer's throughput against the bare encoder",
        f"{running / bare:.0%} ({running:.1f} against {bare:.1f} images/s)",
        "85%",
        running / bare >= 0.85,
    )
    yield Row("counting its start and the making of its home", f"{cold / bare:.0%}")


def memory(shop: Shop) -> Iterator[Row]:
    photos = shop.photos(shop.train)
    shop.encoder_file()  # Fills the encoder cache.
    small, large = (_peak_for_one_batch(shop, shop.copy_of(photos[::step])) for step in (10, 1))
    yield Row(
        f"Trainer's peak memory, one batch of {len(photos):,}",
        f"{large:.0f} MB",
        "1,500 MB",
        large < 1500,
    )
    growth = large / small - 1
    yield Row("against a batch a tenth as large", f"{growth:+.1%}", "+10%", growth <= 0.1)


def _peak_for_one_batch(shop: Shop, photos: Path) -> float:
    folder = shop.folder()
    run("send", photos, "--to", folder / "stream")
    arguments = "--from", folder / "stream", "--home", folder / "home"
    with server("train", *arguments, log=folder / "log") as trainer:
        trainer.wait_for("Published version 1", seconds=3600)
        return peak_megabytes(trainer.process.pid)
