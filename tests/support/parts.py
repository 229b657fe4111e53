"""Grained plates, some with a mark on them."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

import onceseen
from onceseen_protocol.boxes import Box
from onceseen_protocol.records import LabelledImage
from tests.support.photos import encoded, seal

PRODUCTS = {"steel": (110, 120, 140), "brass": (200, 150, 20)}
MARKS = {"rust": (230, 30, 20), "mould": (20, 220, 40), "ink": (120, 0, 255)}
SIZE = 224, 224


@cache
def plate(seed, mark=None, product="steel", size=SIZE):
    """Its file, and the box of its mark."""
    chance, (width, height) = np.random.default_rng(seed), size
    grain = chance.normal(0, 18, (height // 4, width // 4, 3))
    image = Image.fromarray((grain + PRODUCTS[product]).clip(0, 255).astype(np.uint8)).resize(size)
    left, top = (chance.uniform(0.05, 0.75, 2) * size).round()
    corners = left, top, left + 36, top + 36
    if mark:
        ImageDraw.Draw(image).rectangle(corners, MARKS[mark])
    return encoded(image, "JPEG", quality=92), tuple(np.divide(corners, size * 2).round(4).tolist())


def plates(batch, seeds, mark=None, label=None, split="train", boxed=False, **looks):
    """One sealed batch."""
    name, records = label or mark or "good", []
    for seed in seeds:
        data, box = plate(seed, mark, **looks)
        boxes = (Box(name, box),) if boxed else None
        image = LabelledImage(data, name, split, batch, f"{mark or 'good'}/{seed}.jpg", boxes=boxes)
        records.append(image.to_record())
    return [*records, seal(batch, len(records))]


def write_plates(folder, seeds, mark=None, **looks):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (folder / f"{seed}.jpg").write_bytes(plate(seed, mark, **looks)[0])
    return folder


def verdicts(home, mark=None, seeds=range(900, 906), **looks):
    predictor = onceseen.Predictor(home)
    return [predictor.predict(plate(seed, mark, **looks)[0]) for seed in seeds]


def labels(home, mark=None, **looks):
    return {each.label for each in verdicts(home, mark, **looks)}


def scores(home):
    """All that a model says of some plates, to compare it with another."""
    predictor = onceseen.Predictor(home)
    found = (predictor.predict(plate(900, mark)[0]) for mark in (None, *MARKS))
    return [(each.label, each.flaw_score) for each in found]
