"""Three shops that learn from their tills' feedback, through Kafka, and pool what they learn."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median

import httpx

import onceseen
from benchmarks.support.cached_trainer import CachedTrainer
from benchmarks.support.row import Row
from benchmarks.support.shop import Shop
from onceseen_trainer.home.home import Home
from onceseen_trainer.pipeline.newest_model import NewestModel
from onceseen_trainer.pipeline.unlike import unlike_means
from tests.support.processes import metrics, server, wait_until
from tests.support.prometheus import prometheus

_NAMES = "north", "south", "west"
_FIRST_PHOTOS, _DAYS, _WRONG = 5, 4, 0.05


@dataclass
class _Site:
    name: str
    stock: list[str]
    first: list[Path]
    traffic: list[Path] = field(default_factory=list)
    # Answers by whether the feedback agreed with them, and each day's true accuracy.
    agreed: Counter[bool] = field(default_factory=Counter)
    right: dict[int, list[bool]] = field(default_factory=lambda: defaultdict(list))
    # Each with the label that it was sent under.
    corrections: dict[Path, str] = field(default_factory=dict)
    # All that feedback disagreed with, sent or not.
    disputed: list[Path] = field(default_factory=list)


def _sites(shop: Shop, chance: random.Random) -> list[_Site]:
    """Each has 27 products of its own, and 9 of its neighbour's, photographed anew."""
    classes, sites = chance.sample(shop.classes, len(shop.classes)) * 2, []
    unused = {
        name: chance.sample(own := shop.photos(shop.train, [name]), len(own))
        for name in shop.classes
    }
    for number, name in enumerate(_NAMES):
        stock = classes[27 * number :][:36]
        sites.append(
            _Site(name, stock, [unused[c].pop() for c in stock for _ in range(_FIRST_PHOTOS)])
        )
    for photo in chance.sample(photos := shop.tuning_photos(), len(photos)):
        chance.choice([s for s in sites if photo.parent.name in s.stock]).traffic.append(photo)
    return sites


def _a_day(site: _Site, url: str, day: int, chance: random.Random) -> None:
    with httpx.Client(base_url=url, timeout=60) as till:
        for photo in site.traffic[day::_DAYS]:
            query = {"camera": f"{site.name}-till"}
            answer = till.post("/predict", content=photo.read_bytes(), params=query).json()
            label = truth = photo.parent.name
            if chance.random() < _WRONG:
                label = chance.choice([each for each in site.stock if each != truth])
            receipt = till.post("/feedback", json={"id": answer["id"], "label": label}).json()
            site.agreed[answer["label"] == label] += 1
            site.right[day].append(answer["label"] == truth)
            site.disputed += [photo] * (receipt["teaches"] or not receipt["right"])
            if receipt["teaches"]:
                site.corrections[photo] = label


def _is_settled(site: _Site, homes: Path, url: str) -> bool:
    status = onceseen.status(homes / site.name)
    held = sum(each.update.images for each in status.held_batches)
    has_all = sum(dict(status.records).values()) == len(site.first) + len(site.corrections)
    is_served = httpx.get(f"{url}/v2/health/ready").json().get("version") == status.version
    return has_all and is_served and status.waiting_images + status.feedback_images == held


def three_shops(shop: Shop) -> Iterator[Row]:
    """A day takes seconds here, so corrections may come faster and are gathered sooner."""
    sites, homes = _sites(shop, chance := random.Random(0)), (folder := shop.folder()) / "homes"
    with ExitStack() as stack:
        stream = stack.enter_context(shop.broker()).topic(partitions=3)
        given = "train", "--homes", homes, "--from", stream
        trainer = stack.enter_context(server(*given, log=folder / "log", gather_seconds=8))
        nodes = {}
        for site in sites:
            onceseen.send(shop.copy_of(site.first), stream, model=site.name)
            store = f"{site.name}={trainer.url}/models/{site.name}"
            given = "serve", "--models", store, "--feedback", stream
            own = {"cache_dir": shop.folder(), "corrections_per_minute": 1000, "poll_seconds": 1}
            nodes[site.name] = stack.enter_context(server(*given, log=folder / site.name, **own))
        query = stack.enter_context(prometheus(folder, **{n: nodes[n].url for n in nodes}))
        for site in sites:
            nodes[site.name].wait_for("Serving version", 600)
        for day in range(_DAYS):
            for site in sites:
                _a_day(site, nodes[site.name].url, day, chance)
            wait_until(lambda: all(_is_settled(s, homes, nodes[s.name].url) for s in sites), 600, 1)
        time.sleep(2)
        yield from _in_use(sites, query)
        series = median(len(metrics(node)) for node in nodes.values())
        yield Row("Series in one node's metrics", f"{series:.0f}")
    yield from _learned(shop, sites, homes)


def _in_use(sites: list[_Site], query) -> Iterator[Row]:
    total = "sum by (model) (onceseen_feedback_total{})".format
    found = {k["model"]: v for k, v in query(total('{outcome="right"}') + " / " + total(""))}
    counted = {site.name: site.agreed[True] / site.agreed.total() for site in sites}
    figures = "; ".join(f"{found[name]:.1%} and {counted[name]:.1%}" for name in counted)
    agrees = all(abs(found[name] - counted[name]) < 1e-9 for name in counted)
    yield Row(
        "Each shop's live accuracy, in Prometheus and as counted", figures, "the same", agrees
    )
    days = (fmean(each for site in sites for each in site.right[day]) for day in range(_DAYS))
    yield Row("The true accuracy in the shops, day by day", ", ".join(f"{d:.1%}" for d in days))


def _learned(shop: Shop, sites: list[_Site], homes: Path) -> Iterator[Row]:
    sent = {photo: label for site in sites for photo, label in site.corrections.items()}
    wrong = sum(label != photo.parent.name for photo, label in sent.items())
    answers = sum(len(site.traffic) for site in sites)
    yield Row(
        f"Of {answers} answers, corrections that were sent; wrong ones", f"{len(sent)}; {wrong}"
    )
    statuses = [onceseen.status(homes / site.name) for site in sites]
    lessons = [update for status in statuses for update in status.history[1:]]
    held = sum(len(status.held_batches) for status in statuses)
    yield Row("Lessons of feedback that were published; held back", f"{len(lessons)}; {held}")

    started = time.perf_counter()
    status = onceseen.combine([homes / site.name for site in sites], together := shop.folder())
    figures = f"{time.perf_counter() - started:.1f} s; {len(status.history[-1].findings)}"
    yield Row("Combining the three; warnings about their 27 shared products", figures)
    test, first = shop.untuned_photos(), [photo for site in sites for photo in site.first]
    with CachedTrainer(shop, release_gate=False) as clean, Home(together) as home:
        clean.teach(first)
        yield Row(
            f"On {len(test):,} other photos: the first photos alone", f"{clean.accuracy(test):.1%}"
        )
        clean.teach(disputed := [photo for site in sites for photo in site.disputed])
        judged = map(NewestModel().of(home).judge, clean.embeddings(test))
        own = fmean(a.label == p.parent.name for a, p in zip(judged, test, strict=True))
        other = clean.accuracy(test)
        what = "The combined model, and one taught the same photos with clean labels"
        yield Row(what, f"{own:.1%}, {other:.1%}", "within 3 points", own >= other - 0.03)
        clean.teach([photo for site in sites for photo in site.traffic if photo not in disputed])
        yield Row(
            "One taught the photos that were answered rightly too", f"{clean.accuracy(test):.1%}"
        )


def unlike_things(shop: Shop) -> Iterator[Row]:
    """One site has training photos, and the other has tuning photos, which look different."""
    with CachedTrainer(shop) as trainer:
        trainer.teach(shop.photos(shop.train, shop.classes[:2])[::20])
        first = [p for site in _sites(shop, random.Random(0)) for p in site.first]
        means = [
            {
                name: trainer.embeddings([p for p in photos if p.parent.name == name][:5]).mean(
                    axis=0
                )
                for name in shop.classes
            }
            for photos in (first, shop.tuning_photos())
        ]
    for what, others in {
        "the same product": [shop.classes],
        "another product": [shop.classes[n:] + shop.classes[:n] for n in range(1, 81, 4)],
    }.items():
        warned = [
            len(
                [
                    *unlike_means(
                        {
                            a: {"a": means[0][a], "b": means[1][b]}
                            for a, b in zip(shop.classes, each, strict=True)
                        }
                    )
                ]
            )
            for each in others
        ]
        yield Row(
            f"Names that draw a warning, where two sites mean {what}", f"{fmean(warned) / 81:.0%}"
        )
