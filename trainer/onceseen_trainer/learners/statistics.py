"""What some images of one class teach, in a form that can be added and taken away."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from onceseen_protocol.models.runtime import Floats

# What rounding leaves of a direction that was taken away is smaller than this share.
_NEGLIGIBLE = 1e-13
_THREADS = ThreadpoolController()


@dataclass(frozen=True)
class Statistics:
    count: int
    sum: Floats
    # `spread.T @ spread` is the images' scatter around their mean. Its rows are the principal
    # directions, so each mixes all the images.
    spread: Floats

    @classmethod
    def of(cls, rows: Floats, with_spread: bool) -> "Statistics":
        offsets = rows - rows.mean(axis=0) if with_spread else rows[:, :0]
        return cls(len(rows), rows.sum(axis=0), _thin(offsets, np.ones(len(rows)), len(rows) - 1))

    def plus(self, other: "Statistics", sign: int = 1) -> "Statistics | None":
        """None if no image is left."""
        if (count := self.count + sign * other.count) <= 0:
            return None
        gap = (self.sum / self.count - other.sum / other.count)[: self.spread.shape[1]]
        rows = np.vstack(
            [self.spread, other.spread, gap * np.sqrt(self.count * other.count / count)]
        )
        signs = np.where(np.arange(len(rows)) < len(self.spread), 1, sign)
        return Statistics(count, self.sum + sign * other.sum, _thin(rows, signs, count - 1))

    def tensors(self) -> dict[str, NDArray[Any]]:
        return {name: np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, NDArray[Any]]) -> "Statistics | None":
        if "count" not in tensors:
            return None
        return cls(int(tensors["count"]), tensors["sum"], tensors["spread"])

    def factor(self) -> Floats:
        """As `spread`, for the sum of each image's outer product with itself."""
        return np.vstack([self.spread, self.sum[: self.spread.shape[1]] / np.sqrt(self.count)])


def _thin(rows: Floats, signs: Floats, most: int) -> Floats:
    """The fewest rows whose outer products add up to the signed sum of these rows'."""
    if not rows.size or not most:
        return rows[:0]
    # These take many short steps, and beside a busy node the threads would wait at each.
    with _THREADS.limit(limits=1):
        basis, triangle = np.linalg.qr(rows.T)
        sizes, directions = np.linalg.eigh(triangle * signs @ triangle.T)
    kept = np.flatnonzero(sizes > _NEGLIGIBLE * np.square(rows).sum())[-most:]
    thin: Floats = (directions[:, kept] * np.sqrt(sizes[kept])).T @ basis.T
    return thin
