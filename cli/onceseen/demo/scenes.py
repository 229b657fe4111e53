"""Scenes with known boxes, made by laying cut-outs of the photos' subjects on a background."""

from collections.abc import Iterator
from itertools import cycle
from random import Random
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from onceseen.demo.photos import BRICKS, COINS, CUP, FLOWER, GRAVEL, Photo
from onceseen_protocol.boxes import Box, Edges, overlaps

SIZE = 640, 480
COINS_IN_PHOTO = 24
_Outline = tuple[int, int, int, int]

# The first two rows of the photo of coins. The other twelve are never taught.
_COINS = [
    (22, 35, 67, 74), (81, 39, 120, 74), (132, 28, 179, 74), (192, 30, 240, 73),
    (255, 34, 297, 72), (305, 16, 365, 72), (25, 104, 67, 145), (84, 107, 122, 145),
    (134, 110, 173, 145), (186, 105, 226, 144), (245, 95, 296, 144), (317, 105, 356, 145),
]  # fmt: skip


class _Kind(NamedTuple):
    photo: Photo
    # Each example is the union of some ellipses.
    examples: list[list[_Outline]]
    # The least and the most of its width in a scene, and of its number there.
    widths: tuple[int, int]
    counts: tuple[int, int]


_KINDS = {
    "Cup": _Kind(CUP, [[(77, 68, 480, 388), (171, 17, 410, 208)]], (115, 155), (1, 3)),
    "Flower": _Kind(FLOWER, [[(186, 90, 438, 346)]], (80, 120), (1, 3)),
    "Coin": _Kind(COINS, [[outline] for outline in _COINS], (55, 95), (4, 9)),
}


def scenes() -> Iterator[tuple[Image.Image, list[Box]]]:
    """The same ones on every run."""
    chance = Random(0)
    cut_outs = {
        label: [_cut_out(kind.photo.open(), each) for each in kind.examples]
        for label, kind in _KINDS.items()
    }
    for ground in cycle([GRAVEL.views(SIZE[0]), BRICKS.views(SIZE[0])]):
        scene = next(ground).crop((0, 0, *SIZE))
        scene = ImageEnhance.Contrast(scene).enhance(chance.uniform(0.1, 0.7))
        scene = ImageEnhance.Brightness(scene).enhance(chance.uniform(0.4, 0.9))
        boxes: list[Box] = []
        for label, kind in _KINDS.items():
            for _ in range(chance.randint(*kind.counts)):
                thing = _posed(chance.choice(cut_outs[label]), chance.randint(*kind.widths), chance)
                if edges := _free_place(thing, boxes, chance):
                    corner = round(edges[0] * SIZE[0]), round(edges[1] * SIZE[1])
                    scene.paste(thing, corner, thing)
                    boxes.append(Box(label, edges))
        yield scene, boxes


def _cut_out(image: Image.Image, ellipses: list[_Outline]) -> Image.Image:
    pen = ImageDraw.Draw(mask := Image.new("L", image.size))
    for ellipse in ellipses:
        pen.ellipse(ellipse, 255)
    image.putalpha(mask.filter(ImageFilter.GaussianBlur(0.7)))
    return image.crop(image.getbbox())


def _posed(thing: Image.Image, width: int, chance: Random) -> Image.Image:
    thing = thing.resize((width, round(width * thing.height / thing.width)))
    thing = thing.rotate(chance.uniform(-40, 40), Image.Resampling.BICUBIC, expand=True)
    solid = thing.getchannel("A").point(lambda alpha: alpha > 127)
    return ImageEnhance.Brightness(thing.crop(solid.getbbox())).enhance(chance.uniform(0.8, 1.2))


def _free_place(thing: Image.Image, taken: list[Box], chance: Random) -> Edges | None:
    width, height = thing.width / SIZE[0], thing.height / SIZE[1]
    for _ in range(50):
        left, top = chance.uniform(0, 1 - width), chance.uniform(0, 1 - height)
        edges = left, top, left + width, top + height
        if not overlaps([edges], [box.edges for box in taken]).any():
            return edges
    return None
