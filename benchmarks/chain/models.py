"""Twenty models in one process, against one."""

import shutil
import time
from collections.abc import Iterator

import httpx
import psutil

import onceseen
from benchmarks.support.cached_trainer import CachedTrainer
from benchmarks.support.machine import megabytes_in, peak_megabytes
from benchmarks.support.nodes import some_photos
from benchmarks.support.row import Row
from benchmarks.support.shop import Shop
from tests.support.processes import server, wait_until

_MANY = 20


def twenty(shop: Shop) -> Iterator[Row]:
    """Each has all 81 classes, from two photos of each that few of the others have."""
    homes, by_class = shop.folder(), {name: [] for name in shop.classes}
    for photo in shop.tuning_photos():
        by_class[photo.parent.name].append(photo)
    for number in range(_MANY):
        with CachedTrainer(shop) as trainer:
            trainer.teach(
                [own[(2 * number + n) % len(own)] for own in by_class.values() for n in (0, 1)]
            )
            shutil.copytree(trainer.home.path, homes / f"shop-{number}")
    one, many = (_node_megabytes(shop, sorted(homes.iterdir())[:count]) for count in (1, _MANY))
    measured = f"{many / one:.2f} times ({many:.0f} against {one:.0f} MB)"
    yield Row(
        "A node's peak memory with twenty models, against one", measured, "1.5", many < 1.5 * one
    )
    yield Row("One home's disk", f"{megabytes_in(homes / 'shop-0'):.0f} MB")

    with server("train", "--homes", homes, log=shop.folder() / "log") as trainer:
        wait_until(lambda: trainer.output.count("Waiting for images") == _MANY)
        time.sleep(8)
        cores = psutil.Process(trainer.process.pid).cpu_percent(10) / 100
        figures = f"{peak_megabytes(trainer.process.pid):.0f} MB; {cores:.2f} of a core"
        yield Row("An idle trainer with those twenty: memory; CPU", figures)
    started = time.perf_counter()
    onceseen.combine(sorted(homes.glob("shop-*")), shop.folder())
    yield Row("Combining those twenty", f"{time.perf_counter() - started:.0f} s")


def _node_megabytes(shop: Shop, homes) -> float:
    stores, folder = [f"{home.name}={home}" for home in homes], shop.folder()
    given = {"cache_dir": folder, "poll_seconds": 1}
    with server("serve", "--models", *stores, log=folder / "log", **given) as node:
        wait_until(lambda: node.output.count("Serving version") == len(homes))
        for number, photo in enumerate(some_photos(shop, 2 * _MANY)):
            url = f"{node.url}/predict?model={homes[number % len(homes)].name}"
            httpx.post(url, content=photo).raise_for_status()
        return peak_megabytes(node.process.pid)
