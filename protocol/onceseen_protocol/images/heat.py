"""A heat map: a flaw score for each patch of a part, where above 1 is flawed."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from onceseen_protocol.boxes import DECIMALS, Edges

Heat = NDArray[np.floating[Any]]

_MOST_REGIONS = 10
_URL = "data:image/png;base64,"
# It is clear below the first score, and as red as it gets from the second.
_COOL, _HOT = 0.85, 1.5
_LEVELS = 16
_MOST_SIDE = 256


@dataclass(frozen=True)
class Region:
    box: Edges
    score: float


def regions_in(heat: Heat, shown: Edges) -> list[Region]:
    """The worst first. `shown` is the part of the image that the map covers."""
    corner, step = np.array(shown[:2]), np.subtract(shown[2:], shown[:2]) / heat.shape[::-1]
    regions = []
    for cells in _touching(heat > 1):
        ends = corner + np.array([cells.min(axis=0), cells.max(axis=0) + 1])[:, ::-1] * step
        left, top, right, bottom = ends.ravel().round(DECIMALS).tolist()
        score = round(float(heat[tuple(cells.T)].max()), DECIMALS)
        regions.append(Region((left, top, right, bottom), score))
    return sorted(regions, key=lambda each: -each.score)[:_MOST_REGIONS]


def _touching(marked: NDArray[np.bool_]) -> Iterator[NDArray[np.intp]]:
    """Each group of cells that touch. A node has no SciPy."""
    left = set(map(tuple, np.argwhere(marked).tolist()))
    while left:
        group = [left.pop()]
        for row, column in group:
            near = left.intersection(
                product(range(row - 1, row + 2), range(column - 1, column + 2))
            )
            left -= near
            group += near
        yield np.array(group)


def as_data_url(heat: Heat, shown: Edges) -> str:
    """A small, mostly clear picture, to be stretched over the whole image."""
    warmth = ((heat - _COOL) / (_HOT - _COOL)).clip(0, 1)
    own = Image.fromarray(np.ceil(warmth * (_LEVELS - 1)).astype(np.uint8))
    corner, extent = np.array(shown[:2]), np.subtract(shown[2:], shown[:2])
    size = (own.size / extent).round().clip(max=_MOST_SIDE).astype(int)
    whole = Image.new("P", tuple(size.tolist()))
    inside = (size * extent).round().clip(min=1).astype(int)
    place = (size * corner).round().astype(int)
    whole.paste(own.resize(tuple(inside.tolist()), Image.Resampling.NEAREST), tuple(place.tolist()))
    # From a faint yellow to red.
    levels = np.linspace(0, 1, _LEVELS)
    colours = np.column_stack(np.broadcast_arrays(255, 230 * (1 - levels), 0, 150 * levels**0.6))
    whole.putpalette(colours.astype(np.uint8).tobytes(), "RGBA")
    whole.save(file := io.BytesIO(), "PNG")
    return _URL + base64.b64encode(file.getvalue()).decode()


def with_heat(image: Image.Image, data_url: str) -> Image.Image:
    heat = Image.open(io.BytesIO(base64.b64decode(data_url.removeprefix(_URL)))).convert("RGBA")
    smooth = heat.resize(image.size, Image.Resampling.BICUBIC)
    return Image.alpha_composite(image.convert("RGBA"), smooth).convert("RGB")
