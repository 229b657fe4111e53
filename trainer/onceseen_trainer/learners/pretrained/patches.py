"""One scene's grid of patches, and the sums that it adds to a finder.

Each sum is a tally: a count, and then plain numbers that add up.
docs/explanation/architecture.md explains.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.encoders.presets import DEPTHS, LIKENESSES, PATCH_SIDE

NEIGHBOURS = [
    (down, across) for down in range(3) for across in range(3) if (down, across) != (1, 1)
]
# A box's heat falls off from its centre by this share of its sides, or of a patch if that is more.
_HEAT_WIDTH, _LEAST_HEAT_WIDTH = 0.2, 0.45
# The patches with more heat than this learn the box's shape.
_NEAR_CENTRE = 0.15
# Keeps a box that misses every patch, and its logarithms, finite.
TINY = 1e-6
# A box is pooled in strips from top to bottom, and in its middle half, which has the least
# background. These turn its edges into theirs.
STRIPS = 3
TO_SIDES = np.array([[0.75, 0.25], [0, 0], [0.25, 0.75], [0, 0]])
_DOWN = np.linspace(0, 1, STRIPS + 1)
_BORDERS = np.array([0 * _DOWN, 1 - _DOWN, 0 * _DOWN, _DOWN])
TO_TOPS, TO_BOTTOMS = _BORDERS[:, :-1], _BORDERS[:, 1:]


@dataclass(frozen=True)
class Layout:
    rows: int
    columns: int
    # Of a token.
    width: int

    @classmethod
    def of(cls, shape: Sequence[int], values: int) -> "Layout":
        """Given the input's shape, and the number of values that the encoder makes of it."""
        rows, columns = shape[0] // PATCH_SIDE, shape[1] // PATCH_SIDE
        return cls(
            rows, columns, round((values // (rows * columns) - LIKENESSES) / (1 + DEPTHS / 3))
        )

    @classmethod
    def of_embeddings(cls, shape: Sequence[int], size: int) -> "Layout":
        return cls(shape[0] // PATCH_SIDE, shape[1] // PATCH_SIDE, size // STRIPS)

    @property
    def own(self) -> int:
        """How many of a patch's values go into its features: all but the token."""
        return DEPTHS * self.width // 3 + LIKENESSES

    @property
    def borrowed(self) -> int:
        """And how many of each neighbour's components."""
        return self.width // 3

    @property
    def centres(self) -> Floats:
        """Of each patch, across and down, in patches."""
        return np.mgrid[: self.rows, : self.columns][::-1].reshape(2, -1).T + 0.5


class Patches:
    """A box is in fractions of the input."""

    def __init__(self, output: Floats, shape: Sequence[int]) -> None:
        self._layout = layout = Layout.of(shape, len(output))
        self._grid = output.reshape(layout.rows, layout.columns, -1)

    def embedding(self, box: Floats) -> Floats:
        """The mean token of each of its strips. The finder's graph does the same."""
        layout = self._layout
        edges = box * (layout.columns, layout.rows, layout.columns, layout.rows)
        (left, right), downs = (
            edges @ TO_SIDES,
            zip(edges @ TO_TOPS, edges @ TO_BOTTOMS, strict=True),
        )
        across = _covered(left, right, layout.columns) @ self._grid[..., layout.own :]
        strips = np.stack([_covered(top, bottom, layout.rows) @ across for top, bottom in downs])
        strips /= np.linalg.norm(strips, axis=1, keepdims=True).clip(min=1e-20) * np.sqrt(STRIPS)
        return strips.ravel().astype(np.float32)

    def scene_tally(self) -> Floats:
        """The products of every patch's features. No label comes into it."""
        products = blas.ssyrk(1, self._features.T)
        return np.concatenate([np.ones(1, np.float32), lapack.strttp(products)[0]])

    def box_tally(self, box: Floats) -> Floats:
        """The features around its centre, by their heat."""
        heat = self._heat(box)
        warm = heat > TINY
        return np.concatenate([[1, heat @ heat], heat[warm] @ self._features[warm]])

    def shape_tally(self, boxes: Sequence[Floats]) -> Floats:
        """The products of the features near each box's centre, and of what those are to predict:
        the way to the centre over the box's sides, and the logarithms of the sides."""
        parts = []
        for box in boxes:
            (centre, sides), heat = self._in_patches(box), self._heat(box)
            near = heat > _NEAR_CENTRE
            ways = (centre - self._layout.centres[near]) / sides
            rows = [self._features[near], ways, np.broadcast_to(np.log(sides), ways.shape)]
            # A large box has more such patches, and should not count for so much more.
            parts.append(np.hstack(rows) * np.sqrt(heat[near, None] / np.sqrt(heat.sum())))
        products = blas.dsyrk(1, np.vstack(parts).T)
        return np.concatenate([[len(boxes)], lapack.dtrttp(products)[0]])

    @cached_property
    def _features(self) -> Floats:
        grid, layout = self._grid, self._layout
        around = np.pad(grid[..., : layout.borrowed], ((1, 1), (1, 1), (0, 0)))
        parts = [around[y : y + layout.rows, x : x + layout.columns] for y, x in NEIGHBOURS]
        parts += [grid[..., : layout.own], np.ones_like(grid[..., :1])]
        return np.concatenate(parts, axis=2).reshape(layout.rows * layout.columns, -1)

    def _in_patches(self, box: Floats) -> tuple[Floats, Floats]:
        start, end = box.reshape(2, 2) * (self._layout.columns, self._layout.rows)
        return (start + end) / 2, (end - start).clip(min=TINY)

    def _heat(self, box: Floats) -> Floats:
        centre, sides = self._in_patches(box)
        widths = (sides * _HEAT_WIDTH).clip(min=_LEAST_HEAT_WIDTH)
        heat: Floats = np.exp(-np.square((self._layout.centres - centre) / widths).sum(axis=1) / 2)
        return heat


def _covered(start: float, end: float, patches: int) -> Floats:
    """How much of each patch in a row lies between these."""
    edges = np.arange(patches)
    shares: Floats = (np.minimum(end, edges + 1) - np.maximum(start, edges)).clip(min=0) + TINY
    return shares.astype(np.float32)
