"""The data sets of good and flawed parts, and teaching and scoring homes on them.

The defaults were chosen on the first 200 commutators, on the solar cells whose line in their table
leaves 0 or 1 when divided by 8, and on the tiles that leave 0 or 1 when divided by 4."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import onceseen
from benchmarks.support.shop import Shop
from onceseen_protocol.boxes import GOOD, Box
from onceseen_protocol.datasets import Choices, open_dataset
from onceseen_protocol.parallel import map_in_threads
from onceseen_trainer.evaluation.verdicts import Verdict, on_parts


@dataclass(frozen=True)
class Part:
    path: Path
    label: str
    boxes: tuple[Box, ...] = ()


@dataclass(frozen=True)
class Parts:
    name: str
    train: list[Part]
    test: list[Part]

    @property
    def good(self) -> list[Part]:
        return [part for part in self.train if part.label == GOOD]

    @property
    def flawed(self) -> list[Part]:
        return [part for part in self.train if part.label != GOOD]

    def drawn(self, count: int, seed: int) -> list[Part]:
        return random.Random(seed).sample(self.good, count)


def _read(folder: Path, good: str) -> list[Part]:
    with open_dataset(folder, Choices(task="flaws", good=good)) as data:
        return [
            Part(folder / p.path, GOOD if p.label == good else p.label, p.boxes)
            for p in data.photos
        ]


def commutators(shop: Shop) -> Parts:
    """A few files come twice."""
    parts = sorted(
        _read(shop.grocery.parent / "kolektor/Datasets", GOOD), key=lambda p: p.path.name
    )
    taught = {part.path.read_bytes(): part for part in parts[:200]}
    test = [part for part in parts[200:] if part.path.read_bytes() not in taught]
    return Parts("KolektorSDD", list(taught.values()), test)


def solar_cells(shop: Shop, kinds: Sequence[str] = ("mono", "poly")) -> Parts:
    """Those that the experts were sure of."""
    folder, split = shop.grocery.parent / "elpv/src/elpv_dataset/data", {0: [], 4: []}
    for number, line in enumerate((folder / "labels.csv").read_text().splitlines()):
        name, chance, kind = line.split()
        if number % 8 in split and float(chance) in (0, 1) and kind in kinds:
            split[number % 8].append(Part(folder / name, "defect" if float(chance) else GOOD))
    return Parts("ELPV", split[0], split[4])


def magnetic_tiles(shop: Shop) -> Parts:
    """Each tile has six photos in a row, in different light, which stay together."""
    parts, split = _read(shop.grocery.parent / "magnetic", "MT_Free"), {0: [], 2: []}
    for label in dict.fromkeys(part.label for part in parts):
        own = (part for part in parts if part.label == label)
        for number, part in enumerate(sorted(own, key=lambda p: int(p.path.stem.split("_")[-1]))):
            split.get(number // 6 % 4, []).append(part)
    return Parts("Magnetic tiles", split[0], split[2])


def taught(
    shop: Shop, *lessons: Sequence[Part], home: Path | None = None, boxed=False, **given
) -> Path:
    home = home or shop.folder()
    for lesson in lessons:
        pairs = [
            (p.path, [{"label": p.label, "box": b.edges} for b in p.boxes * boxed] or p.label)
            for p in lesson
        ]
        onceseen.send_images(pairs, stream := shop.folder())
        assert not onceseen.train(stream, home, once=True, task="flaws", **given).held
    return home


def answers(home: Path, parts: Sequence[Part]) -> list[onceseen.FlawPrediction]:
    predictor = onceseen.Predictor(home)
    return list(map_in_threads(predictor.predict, [part.path for part in parts], 2))


def scored(parts: Sequence[Part], scores: Sequence[float]):
    is_good = np.array([part.label == GOOD for part in parts])
    good, flawed = ([Verdict(s, "") for s in np.array(scores)[own]] for own in (is_good, ~is_good))
    return on_parts(good, flawed)
