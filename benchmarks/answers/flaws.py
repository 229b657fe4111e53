"""Inspecting real parts: commutators, solar cells and magnetic tiles."""

import random
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import httpx
import numpy as np
from PIL import Image, ImageEnhance

import onceseen
from benchmarks.support import parts as sets
from benchmarks.support.nodes import node
from benchmarks.support.parts import Part, answers, scored, taught
from benchmarks.support.row import Row, spread
from benchmarks.support.scenes import remembering
from benchmarks.support.shop import Shop
from onceseen_protocol.boxes import GOOD, overlaps
from onceseen_protocol.models.manifest import Metrics
from tests.support.scenes import drawn


def _figures(home: Path, parts: Sequence[Part]) -> Metrics:
    return scored(parts, [each.flaw_score for each in answers(home, parts)])


def _row(what: str, found: Metrics, least: float | None = None) -> Row:
    figures = f"{found.auroc:.3f}; {found.false_alarms:.1%}; {found.missed:.1%}"
    what = f"{what}: AUROC; false alarms; missed"
    return Row(what, figures, f"{least:.3f}", found.auroc >= least) if least else Row(what, figures)


def _copy(shop: Shop, home: Path) -> Path:
    return shutil.copytree(home, shop.folder() / "home")


def accuracy(shop: Shop) -> Iterator[Row]:
    with remembering(shop):
        yield from _of_one_product(shop, sets.commutators(shop), (0.97, 0.93, 0.99))
        yield from _of_one_product(shop, sets.solar_cells(shop))
        yield from _of_one_product(shop, sets.magnetic_tiles(shop))


def _of_one_product(shop: Shop, parts: sets.Parts, least=(None, None, None)) -> Iterator[Row]:
    name, test = parts.name, parts.test
    whole = _figures(home := taught(shop, parts.good), test)
    tried = f"{whole.good_images} good and {whole.flawed_images} flawed"
    yield _row(f"{name}, {len(parts.good)} good photos, tried on {tried}", whole, least[0])
    is_kept = 0.02 <= whole.false_alarms <= 0.08
    yield Row("False alarms at a budget of 5%", f"{whole.false_alarms:.1%}", "2% to 8%", is_kept)
    flawed = [part for part in test if part.boxes]
    if touches := [
        overlaps(found.regions[0].box, [box.edges for box in part.boxes]).any()
        for part, found in zip(flawed, answers(home, flawed), strict=True)
        if found.flawed
    ]:
        share, what = fmean(touches), f"The top region touches the flaw, of {len(touches)} caught"
        yield Row(what, f"{share:.0%}", "85%", share >= 0.85)

    few = [_figures(taught(shop, parts.drawn(16, seed)), test) for seed in range(3)]
    aurocs = [each.auroc for each in few]
    what, target = "16 good photos, 3 draws: AUROC; false alarms", f"{least[1] or ''}"
    figures = f"{spread(aurocs, '.3f')}; {spread([each.false_alarms for each in few])}"
    yield Row(what, figures, target, least[1] and fmean(aurocs) >= least[1])

    named = taught(shop, parts.flawed, home=_copy(shop, home))
    yield _row(f"With {len(parts.flawed)} named flaws", _figures(named, test), least[2])
    if len({part.label for part in parts.flawed}) > 1:
        yield from _of_several_kinds(shop, parts, home, named)


def _of_several_kinds(shop: Shop, parts: sets.Parts, home: Path, named: Path) -> Iterator[Row]:
    masked = taught(shop, parts.flawed, home=_copy(shop, home), boxed=True)
    yield _row("The same with their masks", _figures(masked, parts.test))
    flawed = [part for part in parts.test if part.label != GOOD]
    for what, own in {"without masks": named, "with masks": masked}.items():
        yield Row(f"Flaws caught, {what}: rightly named; unknown", _naming(own, flawed))
    cracks = [part for part in parts.flawed if "Crack" in part.label]
    others = [part for part in parts.test if "Crack" not in part.label]
    yield _row("The other kinds, before any flaw is named", _figures(home, others))
    only = taught(shop, cracks, home=_copy(shop, home))
    yield _row("The other kinds, once cracks are named", _figures(only, others))
    untaught = [part for part in others if part.label != GOOD]
    yield Row("Those of them caught: rightly named; unknown", _naming(only, untaught))


def _naming(home: Path, flawed: Sequence[Part]) -> str:
    pairs = zip(flawed, answers(home, flawed), strict=True)
    outcomes = [(found.label == part.label, found.unknown) for part, found in pairs if found.flawed]
    return "; ".join(f"{share:.0%}" for share in np.mean(outcomes, axis=0))


def lessons(shop: Shop) -> Iterator[Row]:
    parts, cells = sets.commutators(shop), sets.solar_cells(shop)
    with remembering(shop):
        whole = _figures(home := taught(shop, parts.good), parts.test)
        in_ten = taught(shop, *np.array_split(parts.good, 10))
        yield _row("KolektorSDD in ten lessons", _figures(in_ten, parts.test), whole.auroc - 0.01)

        before, both = answers(home, parts.test), taught(shop, cells.good, home=_copy(shop, home))
        pairs = zip(before, answers(both, parts.test), strict=True)
        changed = sum(old.flaw_score != new.flaw_score for old, new in pairs)
        yield Row(
            "Scores that change once solar cells are taught too", f"{changed}", "0", not changed
        )
        yield _row("The solar cells in that home", _figures(both, cells.test))

        mono, poly = (sets.solar_cells(shop, [kind]) for kind in ("mono", "poly"))
        yield _row(
            "Monocrystalline cells alone", _figures(first := taught(shop, mono.good), mono.test)
        )
        count = len(onceseen.status(taught(shop, poly.good, home=first)).products)
        what = f"The same after polycrystalline ones, as {count} products"
        yield _row(what, _figures(first, mono.test))

        for what, change in {"30% darker": _darker, "turned by up to 20°": _turned}.items():
            test, lesson = (
                _changed(shop, each, change) for each in (parts.test[:100], parts.drawn(32, 0))
            )
            yield _row(f"100 commutators, {what}", _figures(home, test))
            after = taught(shop, lesson, home=_copy(shop, home))
            yield _row("The same after a lesson of 32 such good parts", _figures(after, test))

        named = wrongly = 0
        for seed in range(5):
            cracked = random.Random(seed).sample(parts.flawed, 3)
            status = onceseen.status(
                taught(shop, [*parts.drawn(37, seed), *(Part(p.path, GOOD) for p in cracked)])
            )
            photos = {Path(name).name for f in status.history[-1].findings for name in f.photos}
            named += len(hits := photos & {part.path.name for part in cracked})
            wrongly += len(photos - hits)
        what = (
            "5 lessons of 37 good and 3 cracked, all as good: cracked ones named; good ones named"
        )
        yield Row(what, f"{named} of 15; {wrongly} of 185")


def limits(shop: Shop) -> Iterator[Row]:
    parts = sets.commutators(shop)
    good, spare = ([p for p in own if p.label == GOOD] for own in (parts.train, parts.test))
    lesson = _side_by_side(shop, good[:24], good[24:72])
    test = _side_by_side(shop, [p for p in parts.test if p.label != GOOD] + spare[:30], spare[30:])
    for what, given in {"by default": {}, "with --tiles 1": {"tiles": 1}}.items():
        home = taught(shop, lesson, **given)
        yield _row(f"Three commutators side by side, at 1,500 pixels, {what}", _figures(home, test))

    trays = shop.folder()

    def tray(seed: int, label: str) -> Part:
        chance = np.random.default_rng(seed)
        names, at = ["red", "green", "blue"] * 2, int(chance.integers(5))
        places = [(70 + 130 * (n % 3), 75 + 110 * (n // 3)) for n in range(6)]
        if label == "swapped":
            names[at : at + 2] = names[at + 1], names[at]
        things = [
            (n, chance.integers(-20, 21, 2) + p, 22) for n, p in zip(names, places, strict=True)
        ]
        things = things[:at] + things[at + 1 :] if label == "missing" else things
        drawn(things, seed=seed)[0].save(path := trays / f"{seed}-{label}.png")
        return Part(path, label)

    home = taught(shop, [tray(seed, GOOD) for seed in range(50)])
    for label in ("missing", "swapped"):
        test = [tray(seed, each) for seed in range(100, 140) for each in (GOOD, label)]
        yield _row(f"Drawn trays of six loose counters, with one {label}", _figures(home, test))


def _side_by_side(shop: Shop, middles: Sequence[Part], others: Sequence[Part]) -> list[Part]:
    folder = shop.folder()
    for number, part in enumerate(middles):
        whole = Image.new("L", (1500, 1260))
        for place, each in enumerate([others[2 * number], part, others[2 * number + 1]]):
            whole.paste(Image.open(each.path).resize((500, 1260)), (500 * place, 0))
        whole.save(folder / part.path.name, quality=92)
    return [Part(folder / part.path.name, part.label) for part in middles]


def through_kafka(shop: Shop) -> Iterator[Row]:
    parts, home = sets.commutators(shop), shop.folder()
    good, cracked = parts.drawn(32, 0), [part for part in parts.test if part.boxes]
    with shop.broker() as broker:
        onceseen.send_images([(part.path, GOOD) for part in good], stream := broker.topic(1))
        status = onceseen.train(stream, home, once=True, task="flaws")
    what = "From 32 good parts through Kafka: cracks that a node flags and boxes"
    yield Row(what, _boxed_by_a_node(shop, home, cracked))
    named = {Path(name).name for each in status.history[-1].findings for name in each.photos}
    onceseen.unlearn([part.path for part in good if part.path.name in named], home)
    what = f"The same without the {len(named)} photos that it warned of"
    yield Row(what, _boxed_by_a_node(shop, home, cracked))


def _boxed_by_a_node(shop: Shop, home: Path, cracked: Sequence[Part]) -> str:
    with node(shop, home) as edge:
        found = [
            httpx.post(f"{edge.url}/predict", content=p.path.read_bytes(), timeout=60).json()
            for p in cracked
        ]
    hits = sum(
        each["flawed"] and overlaps(each["regions"][0]["box"], [b.edges for b in part.boxes]).any()
        for part, each in zip(cracked, found, strict=True)
    )
    return f"{hits} of {len(cracked)}"


def _darker(image: Image.Image, _: random.Random) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(0.7)


def _turned(image: Image.Image, chance: random.Random) -> Image.Image:
    shift = [chance.uniform(-0.08, 0.08) * image.width for _ in range(2)]
    return image.rotate(chance.uniform(-20, 20), Image.Resampling.BICUBIC, translate=shift)


def _changed(shop: Shop, parts: Sequence[Part], change) -> list[Part]:
    folder = shop.folder()
    for part in parts:
        with Image.open(part.path) as image:
            change(image, random.Random(part.path.name)).save(folder / part.path.name, quality=95)
    return [Part(folder / part.path.name, part.label) for part in parts]
