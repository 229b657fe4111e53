"""An edge node, and requests for it."""

import itertools
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks.support.shop import Shop
from tests.support.processes import Background, server


@contextmanager
def node(
    shop: Shop, models: Path, poll_seconds: float = 1, **settings: object
) -> Iterator[Background]:
    folder = shop.folder()
    settings |= {"cache_dir": folder, "poll_seconds": poll_seconds}
    with server("serve", "--models", models, log=folder / "log", **settings) as started:
        started.wait_for("Serving version")
        yield started


def some_photos(shop: Shop, count: int) -> list[bytes]:
    return [photo.read_bytes() for photo in shop.photos(shop.test)[::25][:count]]


def ask_until(stop: threading.Event, url: str, bodies: list[bytes]) -> Counter[int | None]:
    """Counts answers by model version, and failures under None."""
    versions: Counter[int | None] = Counter()
    with httpx.Client(timeout=30) as client:
        for body in itertools.takewhile(lambda _: not stop.is_set(), itertools.cycle(bodies)):
            try:
                answer = client.post(f"{url}/predict", content=body).raise_for_status()
                versions[answer.json()["version"]] += 1
            except httpx.HTTPError:
                versions[None] += 1
    return versions
