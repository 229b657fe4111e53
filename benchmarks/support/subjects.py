"""Subjects other than the groceries, each as train, val and test folders of classes.

docs/explanation/benchmarks.md names each source. Constants were chosen on `val` at most.
"""

import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

Box = tuple[float, float, float, float]
# A split, a class, a photo and the part of it to take.
Entry = tuple[str, str, Path, Box | None]
_SIDE = 256
_MARGIN = 0.15


@dataclass(frozen=True)
class Subject:
    name: str
    # By split, and then by class.
    photos: dict[str, dict[str, list[Path]]]

    @property
    def classes(self) -> list[str]:
        return sorted(self.photos["train"])

    def of(self, split: str, classes: list[str] | None = None, most: int = 1000) -> list[Path]:
        return [p for name in classes or self.classes for p in self.photos[split][name][:most]]


def groceries(folder: Path) -> Subject:
    train, test = (_by_class(folder / split) for split in ("train", "test"))
    for name, photos in train.items():
        random.Random(name).shuffle(photos)
    val = {name: photos[::3] for name, photos in test.items()}
    rest = {name: [p for p in photos if p not in val[name]] for name, photos in test.items()}
    return Subject("groceries", {"train": train, "val": val, "test": rest})


def prepared(name: str, data: Path, into: Path) -> Subject:
    """Writes the subject's photos, unless they are there."""
    if not (folder := into / name).exists():
        for number, (split, label, photo, box) in enumerate(SOURCES[name](data)):
            image = Image.open(photo).convert("RGB")
            image = image.crop(box) if box else image
            image.thumbnail((_SIDE, _SIDE))
            (folder / split / label).mkdir(parents=True, exist_ok=True)
            image.save(folder / split / label / f"{number:05}.png", compress_level=1)
    return Subject(name, {split.name: _by_class(split) for split in folder.iterdir()})


def _by_class(folder: Path) -> dict[str, list[Path]]:
    return {each.name: sorted(each.iterdir()) for each in sorted(folder.iterdir()) if each.is_dir()}


def _drawn(by_class: dict[str, list[tuple[Path, Box | None]]], **sizes: int) -> Iterator[Entry]:
    for label, photos in sorted(by_class.items()):
        random.Random(label).shuffle(photos)
        splits = [split for split, size in sizes.items() for _ in range(size)]
        yield from ((split, label, *each) for split, each in zip(splits, photos, strict=False))


def _folders(folder: Path, step: int = 1, **sizes: int) -> Iterator[Entry]:
    large = [each for each in _by_class(folder).items() if len(each[1]) >= sum(sizes.values())]
    return _drawn({label: [(p, None) for p in photos] for label, photos in large[::step]}, **sizes)


def _widened(left: float, top: float, right: float, bottom: float) -> Box:
    across, down = _MARGIN * (right - left), _MARGIN * (bottom - top)
    return left - across, top - down, right + across, bottom + down


def _chess(data: Path) -> Iterator[Entry]:
    for split, folder in {"train": "train", "val": "valid", "test": "test"}.items():
        coco = json.loads((data / "chess" / folder / "_annotations.coco.json").read_bytes())
        names = {each["id"]: each["name"] for each in coco["categories"]}
        files = {each["id"]: data / "chess" / folder / each["file_name"] for each in coco["images"]}
        pieces = defaultdict(list)
        for each in coco["annotations"]:
            left, top, width, height = each["bbox"]
            if "-" in (name := names[each["category_id"]]):
                box = _widened(left, top, left + width, top + height)
                pieces[name].append((files[each["image_id"]], box))
        yield from _drawn(pieces, **{split: 30 if split == "test" else 20})


def _blood(data: Path) -> Iterator[Entry]:
    folder = data / "blood-cells"
    for split, size in {"train": 40, "val": 30, "test": 60}.items():
        cells = defaultdict(list)
        for stem in (folder / "ImageSets/Main" / f"{split}.txt").read_text().split():
            for cell in ElementTree.parse(folder / "Annotations" / f"{stem}.xml").iter("object"):
                box = [float(cell.findtext(f"bndbox/{a}{b}")) for b in ("min", "max") for a in "xy"]
                if box[2] - box[0] > 8 and box[3] - box[1] > 8:
                    photo = folder / "JPEGImages" / f"{stem}.jpg"
                    cells[cell.findtext("name")].append((photo, _widened(*box)))
        yield from _drawn(cells, **{split: size})


def _solar(data: Path) -> Iterator[Entry]:
    folder, cells = data / "elpv/src/elpv_dataset/data", defaultdict(list)
    for line in (folder / "labels.csv").read_text().splitlines():
        photo, chance, kind = line.split()
        if float(chance) in (0, 1):
            cells[f"{kind}-{'flawed' if float(chance) else 'good'}"].append((folder / photo, None))
    return _drawn(cells, train=40, val=30, test=80)


SOURCES: dict[str, Callable[[Path], Iterator[Entry]]] = {
    "chess": _chess,
    "blood": _blood,
    "solar": _solar,
    "cifar": lambda data: _folders(data / "cifar-100/train", 2, train=20, val=10, test=20),
    "flowers": lambda data: _folders(data / "flowers/dataset/train", train=200, val=30, test=60),
    "waste": lambda data: _folders(data / "waste/dataset-resized", train=40, val=30, test=50),
    "caltech": lambda data: _folders(
        data / "caltech-101/101_ObjectCategories", 4, train=20, val=10, test=15
    ),
}
SUBJECTS = "groceries", *SOURCES
