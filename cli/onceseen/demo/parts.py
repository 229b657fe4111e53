"""Views of the cup as parts on a production line, and flaws to draw on them."""

import math
from collections.abc import Iterator
from random import Random

from PIL import Image, ImageChops, ImageDraw, ImageFilter

from onceseen.demo.photos import CUP

TILES = 2
_SIDE = 448
# A station holds its camera and its light almost still.
_SWAY = 0.2
# Flaws are drawn this much larger and then shrunk, which smooths their edges.
_FINER = 4


def good_parts() -> Iterator[Image.Image]:
    """In grey, as many inspection cameras see. A red heat map would not show on the red saucer."""
    return (view.convert("L", (0.65, 0.25, 0.1, 0)) for view in CUP.views(_SIDE, _SWAY))


def cracked(part: Image.Image) -> Image.Image:
    """From the saucer's rim towards the cup."""
    mask, pen, side = _blank_mask(part)
    chance, x, y, steps = Random(1), 0.1 * side, 0.8 * side, 26
    for step in range(steps):
        heading = chance.gauss(-0.75, 0.55)
        end = x + 0.012 * side * math.cos(heading), y + 0.012 * side * math.sin(heading)
        pen.line([(x, y), end], 255, round(side * 0.007 * (1.2 - step / steps)))
        x, y = end
    return _painted(part, mask, 20)


def chipped(part: Image.Image) -> Image.Image:
    """The clay shows where the saucer has lost some glaze."""
    mask, pen, side = _blank_mask(part)
    chance, corners = Random(2), []
    for degrees in range(0, 360, 30):
        reach, turn = side * chance.uniform(0.018, 0.036), math.radians(degrees)
        corners.append((0.88 * side + reach * math.cos(turn), 0.5 * side + reach * math.sin(turn)))
    pen.polygon(corners, 255)
    shadow = ImageChops.offset(mask, -2 * _FINER, -2 * _FINER)
    return _painted(_painted(part, shadow, 45), mask, 205)


def _blank_mask(part: Image.Image) -> tuple[Image.Image, ImageDraw.ImageDraw, int]:
    mask = Image.new("L", (side := part.width * _FINER, side))
    return mask, ImageDraw.Draw(mask), side


def _painted(part: Image.Image, mask: Image.Image, grey: int) -> Image.Image:
    soft = mask.reduce(_FINER).filter(ImageFilter.GaussianBlur(0.5))
    return Image.composite(Image.new("L", part.size, grey), part, soft)
