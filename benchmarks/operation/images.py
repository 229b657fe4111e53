"""The trainer's and the edge's install steps, and Compose's services run from what they install.
It needs the images' Python as python3.12."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import httpx

from benchmarks.support.machine import megabytes_in
from benchmarks.support.row import Row
from benchmarks.support.shop import Shop
from tests.support.compose import DEPLOY, Stack, resolved
from tests.support.images import Image
from tests.support.processes import run, wait_until


def installed_and_run(shop: Shop) -> Iterator[Row]:
    folder, python = shop.folder(), Path(shutil.which("python3.12")).resolve().parent
    for name in ("edge", "trainer"):
        image = Image.read(DEPLOY / "images" / f"{name}.Dockerfile", folder / name)
        image.copy_context()
        size = megabytes_in(image.install(python).parent)
        yield Row(f"What the {name} image adds to its base, before bytecode", f"{size:,.0f} MB")
    photos = shop.photos(shop.train, shop.classes[:3])
    with Stack(resolved(), folder).up("kafka", "trainer", "edge") as stack:
        stream = stack.url("kafka").replace("http", "kafka") + "/images"
        run("send", shop.copy_of(photos), "--to", stream)
        url, body = f"{stack.url('edge')}/predict", photos[0].read_bytes()
        label = wait_until(lambda: httpx.post(url, content=body).json().get("label"), 900, pause=1)
    taught = photos[0].parent.name
    yield Row(
        "Their answer for a photo that was sent through Kafka", label, taught, label == taught
    )
