"""From a node's unknowns, through Kafka and the console in Chromium, back to the node."""

import os
import shutil
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import httpx
from playwright.sync_api import Page, sync_playwright

import onceseen
from benchmarks.support.cached_trainer import CachedTrainer
from benchmarks.support.clients import Client, in_turns
from benchmarks.support.machine import peak_megabytes
from benchmarks.support.nodes import node
from benchmarks.support.row import Row
from benchmarks.support.shop import Shop
from benchmarks.support.traces import photos_found_under
from onceseen_protocol.sightings import snapshot
from onceseen_trainer.home.home import Home
from tests.support.processes import free_port, served_version, server, wait_until
from tests.support.sightings import groups, traces

# Products with no look-alike, as a new line in a shop often is.
_NEW = "Pineapple", "Leek", "Brown-Cap-Mushroom", "Banana", "Ginger"


def _home_without_the_new(shop: Shop) -> Path:
    known = [name for name in shop.classes if name not in _NEW]
    with CachedTrainer(shop) as trainer:
        for start in range(0, len(known), 19):
            names = known[start : start + 19]
            trainer.teach(shop.photos(shop.train, names))
            trainer.teach([p for p in shop.tuning_photos() if p.parent.name in names], split="eval")
        return shutil.copytree(trainer.home.path, shop.folder() / "home")


def through_the_console(shop: Shop) -> Iterator[Row]:
    """With SCREENSHOTS naming a folder, it also takes the manual's pictures."""
    home, cache = _home_without_the_new(shop), shop.folder()
    shown = shop.photos(shop.train, _NEW)
    with shop.broker() as broker, sync_playwright() as playwright:
        shared = {"unknowns": f"kafka://{broker.address()}/unknowns", "poll_seconds": 1}
        own = {"cache_dir": cache, "captures_per_minute": 1000}
        with (
            server("train", "--home", home, log=shop.folder() / "log", **shared) as trainer,
            server("serve", "--models", trainer.url, log=cache / "log", **shared, **own) as edge,
        ):
            edge.wait_for("Serving version")
            for photo in shown:
                httpx.post(f"{edge.url}/predict", content=photo.read_bytes())
            time.sleep(10)
            sizes, version = [len(each.sightings) for each in groups(home)], served_version(edge)
            copies = [snapshot(photo.read_bytes(), shop.manifest.preprocessing) for photo in shown]
            waiting = traces(copies, home)
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1100, "height": 720})
            page.goto(f"{trainer.url}/console/#inbox")
            with Home(home) as opened:
                (first,) = opened.inbox.images([groups(home)[0].number]).values()
            name = shown[copies.index(first.image)].parent.name
            card = page.locator("form.group").first
            card.get_by_label("Name", exact=True).fill(name)
            named = card.get_by_role("checkbox").count()
            _picture(page, "inbox")
            started = time.perf_counter()
            page.keyboard.press("Enter")
            wait_until(lambda: served_version(edge) > version)
            seconds = time.perf_counter() - started
            predictor, unseen = onceseen.Predictor(trainer.url), shop.photos(shop.test, [name])
            answers = [predictor.predict(photo) for photo in unseen]
            _pictures_of_the_rest(page)
            while rest := [each for group in groups(home) for each in group.sightings]:
                url = f"{trainer.url}/v1/models/onceseen/inbox/dismiss"
                httpx.post(url, json={"sightings": rest})
            peak = peak_megabytes(trainer.process.pid)
    yield Row(f"{len(shown)} photos of {len(_NEW)} new products: the inbox's groups", str(sizes))
    right = sum(answer.label == name and not answer.unknown for answer in answers)
    yield Row(
        f"From naming a group of {named} to the node serving it",
        f"{seconds:.1f} s. It then recognises {right} of {len(unseen)} test photos",
        "10 s",
        seconds < 10,
    )
    left = traces(copies, home, cache) + sum(
        photos_found_under(f, shop, shown) for f in (home, cache)
    )
    what = "Photos with a trace on either disk: while they wait; after naming and dismissing"
    yield Row(what, f"{waiting}; {left}", "0", left == 0 < waiting)
    yield Row("The trainer's peak memory", f"{peak:.0f} MB")


def _picture(page: Page, name: str) -> None:
    if folder := os.environ.get("SCREENSHOTS"):
        page.wait_for_timeout(2000)
        page.screenshot(path=Path(folder, f"console-{name}.jpg"), quality=80)


def _pictures_of_the_rest(page: Page) -> None:
    for name in ("Overview", "Classes", "Versions"):
        page.get_by_role("link", name=name, exact=True).click()
        _picture(page, name.lower())
    page.set_viewport_size({"width": 360, "height": 720})
    page.emulate_media(color_scheme="dark")
    page.get_by_role("link", name="Overview").click()
    _picture(page, "phone")


def cost_of_capture(shop: Shop) -> Iterator[Row]:
    """Every photo is doubted, and none is held back by the rate. One node's broker is away."""
    photos = iter(photo.read_bytes() for photo in shop.photos(shop.test))
    everything = {"doubt_below": 1, "captures_per_minute": 10_000}
    with (
        node(shop, shop.home) as plain,
        node(shop, shop.home, unknowns=shop.folder(), **everything) as sending,
        node(
            shop, shop.home, unknowns=f"kafka://127.0.0.1:{free_port()}/u", **everything
        ) as cut_off,
    ):
        clients = [Client(each.url) for each in (plain, sending, cut_off)]
        measures = (lambda c=client: c.latency([*islice(photos, 15)]) for client in clients)
        off, on, away = in_turns(*measures, turns=15)
    measured = f"{on / off:.2f} times; {away / off:.2f} times"
    yield Row("A request's median time with capture; with its broker away", measured)
