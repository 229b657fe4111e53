"""The encoder's inputs for one picture, and where each of them lies in it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from onceseen_protocol.boxes import Edges, inside_image
from onceseen_protocol.images.decoding import fit, opened
from onceseen_protocol.images.preprocessing import Pixels, Preprocessing

# What an encoder's normalisation turns into zero.
PADDING = 124, 116, 104
# As a share of a tile. An object up to this size is whole in the tile that has its centre.
_OVERLAP = 0.25
_WHOLE = 0, 0, 1, 1
# An input has this many patches along each side, and tiles lie whole patches apart.
TILE_PATCHES = 16
# A longer picture is squeezed. So is one that is longer than some tiles by up to this share of one.
MOST_TILES, _SQUEEZE = 48, 0.1

Boxes = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Framing:
    """Three parts of the upright image."""

    # What the input spans, with its padding, and what it shows.
    window: Edges = _WHOLE
    shown: Edges = _WHOLE
    # Where tiles overlap, an object belongs to the one whose core has its centre.
    core: Edges = _WHOLE

    def to_input(self, boxes: ArrayLike) -> Boxes:
        corner, size = self._corner_and_size()
        on_input: Boxes = (self._clipped(np.reshape(boxes, (-1, 4))) - corner) / size
        return on_input

    def to_image(self, boxes: Boxes) -> Boxes:
        corner, size = self._corner_and_size()
        return self._clipped(boxes * size + corner)

    def owns(self, boxes: ArrayLike) -> NDArray[np.bool_]:
        centres = np.reshape(boxes, (-1, 2, 2)).mean(axis=1)
        return np.asarray(((centres >= self.core[:2]) & (centres < self.core[2:])).all(axis=1))

    def _corner_and_size(self) -> tuple[Boxes, Boxes]:
        return np.tile(self.window[:2], 2), np.tile(
            np.subtract(self.window[2:], self.window[:2]), 2
        )

    def _clipped(self, boxes: Boxes) -> Boxes:
        return boxes.clip(np.tile(self.shown[:2], 2), np.tile(self.shown[2:], 2))


@dataclass(frozen=True)
class View:
    pixels: Pixels
    framing: Framing = Framing()

    def unpadded(self, edges: Edges) -> tuple[Pixels, Edges]:
        """The picture that it shows, and where in that a box lies."""
        shown = self.framing.shown
        width, height = self.framing.to_input(shown)[0, 2:] * self.pixels.shape[1::-1]
        box = Framing(shown, shown).to_input(edges)[0].tolist()
        return self.pixels[: round(height), : round(width)], inside_image(box)


def opened_for(image: bytes | Pixels, how: Preprocessing) -> AbstractContextManager[Image.Image]:
    """A file, or RGB pixels of any size."""
    if isinstance(image, bytes):
        return opened(image, how.draft_side, how.pixel_range)
    return nullcontext(Image.fromarray(image))


def views_of(image: bytes | Pixels, how: Preprocessing) -> list[View]:
    with opened_for(image, how) as whole:
        if how.fit == "tile":
            return _tiled(whole, how)
        if how.fit == "stretch":
            return [View(fit(whole, how), Framing(how.box, how.box, how.box))]
        left, top, right, bottom = how.box
        tiles = product(_spans(top, bottom, how.tiles), _spans(left, right, how.tiles))
        return [_padded(whole, how, *_both(across, down)) for down, across in tiles]


def _tiled(whole: Image.Image, how: Preprocessing) -> list[View]:
    """Row by row. The scale goes by the picture's shape alone, so that a photo and a video's frame
    of one part give the same tiles."""
    corner, extent = np.array(how.box[:2]), np.subtract(how.box[2:], how.box[:2])
    lengths = how.tiles * (sides := extent * whole.size) / sides.min()
    counts = [min(math.ceil(length - _SQUEEZE), MOST_TILES // how.tiles) for length in lengths]
    patches = (np.minimum(lengths, counts) * TILE_PATCHES).round().astype(int)
    step = how.width // TILE_PATCHES
    width, height = (patches * step).tolist()
    pixels = fit(whole, how.model_copy(update={"width": width, "height": height}))
    across, down = (
        np.linspace(0, length - TILE_PATCHES, count).round().astype(int)
        for length, count in zip(patches, counts, strict=True)
    )
    views = []
    for row, column in product(down, across):
        ends = corner + np.add([column, row], [[0], [TILE_PATCHES]]) / patches * extent
        left, top, right, bottom = ends.ravel().tolist()
        tile = pixels[row * step :, column * step :][: how.height, : how.width]
        views.append(View(tile.copy(), Framing(*[(left, top, right, bottom)] * 3)))
    return views


def stitched(tiles: Sequence[NDArray[Any]], framings: Sequence[Framing]) -> NDArray[Any]:
    """The tiles' pixels, or a value for each of their patches, as one picture. Where they overlap,
    the higher value counts."""
    windows, (height, width) = np.array([each.window for each in framings]), tiles[0].shape[:2]
    steps = (windows[0, 2:] - windows[0, :2]) / [width, height]
    corners = ((windows[:, :2] - windows[0, :2]) / steps).round().astype(int)
    columns, rows = corners.max(axis=0) + np.array([width, height])
    whole = np.zeros((rows, columns, *tiles[0].shape[2:]), tiles[0].dtype)
    for (left, top), tile in zip(corners, tiles, strict=True):
        place = whole[top : top + height, left : left + width]
        np.maximum(place, tile, out=place)
    return whole


def _spans(start: float, end: float, tiles: int) -> Iterator[Edges]:
    """Along one side, each tile's ends and then its core's."""
    size = (end - start) / (tiles - (tiles - 1) * _OVERLAP)
    step = size * (1 - _OVERLAP)
    borders = [start, *(start + n * step + size * _OVERLAP / 2 for n in range(1, tiles)), end]
    for n in range(tiles):
        yield start + n * step, min(start + n * step + size, end), borders[n], borders[n + 1]


def _both(across: Edges, down: Edges) -> tuple[Edges, Edges]:
    return (across[0], down[0], across[1], down[1]), (across[2], down[2], across[3], down[3])


def _padded(whole: Image.Image, how: Preprocessing, shown: Edges, core: Edges) -> View:
    left, top, right, bottom = shown
    sides = (right - left) * whole.width, (bottom - top) * whole.height
    scale = min(how.width / sides[0], how.height / sides[1])
    width, height = (max(round(side * scale), 1) for side in sides)
    pixels = np.full(how.shape, PADDING, np.uint8)
    pixels[:height, :width] = fit(whole, Preprocessing(width=width, height=height, crop=shown))
    spans = (right - left) * how.width / width, (bottom - top) * how.height / height
    return View(pixels, Framing((left, top, left + spans[0], top + spans[1]), shown, core))
