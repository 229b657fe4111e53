"""Running sums of features, which neither the order nor the batching of images changes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

import numpy as np
from scipy.linalg import blas, lapack

from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.learners.contract import Batch, Groups, Targets, Tensors
from onceseen_trainer.learners.rows import RowView
from onceseen_trainer.learners.statistics import Statistics

_ROWS_PER_STEP = 512
_ROWS_PER_SUMMARY = 2048


class Sums:
    """A subclass solves its head from them, and keeps it in the cached property `_fit`."""

    frozen = subtracts_lessons = True
    # The tensor that holds the sum of each feature's outer product with itself, if one is kept.
    scatter_name: ClassVar[str | None] = "scatter"

    def __init__(self, tensors: Tensors) -> None:
        self._sums = np.array(tensors.get("sums", np.zeros((0, 0))))
        self._counts = np.array(tensors.get("counts", np.zeros(len(self._sums), np.int64)))
        # Only its upper triangle is filled.
        self._scatter = np.zeros((0, 0))
        if self.scatter_name and self.scatter_name in tensors:
            self._scatter = lapack.dtpttr(self._sums.shape[1], tensors[self.scatter_name])[0]

    def tensors(self) -> Tensors:
        if not self._sums.shape[1]:
            return self.constants()
        if not self.scatter_name:
            return {"sums": self._sums}
        packed = lapack.dtrttp(self._scatter)[0]
        sums = {"counts": self._counts, "sums": self._sums, self.scatter_name: packed}
        return {**self.constants(), **sums}

    def constants(self) -> Tensors:
        return {}

    def features(self, embeddings: Floats) -> Floats:
        return embeddings.astype(np.float64)

    def learn(self, batch: Batch) -> None:
        assert batch.embeddings is not None
        for start in range(0, len(batch.targets), _ROWS_PER_STEP):
            step = slice(start, start + _ROWS_PER_STEP)
            self.add(batch.embeddings[step], batch.targets[step])

    @contextmanager
    def without(self, embeddings: Floats, targets: Targets) -> Iterator[None]:
        """In place, since a copy of the sums of thousands of classes is large."""
        self.add(embeddings, targets, sign=-1)
        try:
            yield
        finally:
            self.add(embeddings, targets)

    def add(self, embeddings: Floats, targets: Targets, sign: int = 1) -> None:
        for start in range(0, len(targets), _ROWS_PER_STEP):
            step = slice(start, start + _ROWS_PER_STEP)
            rows = self.features(embeddings[step])
            self._make_room(targets.max() + 1, rows.shape[1])
            np.add.at(self._counts, targets[step], sign)
            np.add.at(self._sums, targets[step], sign * rows)
            self._add_products(rows, sign)

    def summarise(self, embeddings: RowView, rows: Sequence[int]) -> Statistics | None:
        whole = None
        for start in range(0, len(rows), _ROWS_PER_SUMMARY):
            features = self.features(embeddings[rows[start : start + _ROWS_PER_SUMMARY]])
            more = Statistics.of(features, with_spread=bool(self.scatter_name))
            whole = whole.plus(more) if whole else more
        return whole

    def add_statistics(self, parts: Iterable[tuple[int, Statistics]], sign: int) -> None:
        factors = []
        for target, part in parts:
            self._make_room(target + 1, len(part.sum))
            self._counts[target] += sign * part.count
            self._sums[target] += sign * part.sum
            factors.append(part.factor())
            # Going over the scatter takes as long for one row as for a hundred.
            if sum(map(len, factors)) >= _ROWS_PER_STEP:
                self._add_products(np.vstack(factors), sign)
                factors.clear()
        if factors:
            self._add_products(np.vstack(factors), sign)

    def absorb(self, other: "Sums", targets: Sequence[int]) -> None:
        self._make_room(max(targets) + 1, other._sums.shape[1])
        self._counts[list(targets)] += other._counts
        self._sums[list(targets)] += other._sums
        self._scatter += other._scatter

    @property
    def counts(self) -> Targets:
        return self._counts

    @property
    def sums(self) -> Floats:
        """Of each class's features."""
        return self._sums

    def regroup(self, groups: Groups, images: Sequence[int] = ()) -> None:
        """A forgotten class leaves only how its images differed from their mean."""
        if gone := sorted(set(np.flatnonzero(self._counts > 0)).difference(*groups)):
            self._add_products(self._sums[gone] / np.sqrt(self._counts[gone])[:, None], -1)
        self._counts = np.array([self._counts[group].sum() for group in groups], np.int64)
        firsts = self._sums[[group[0] for group in groups]]
        for row, (_, *others) in zip(firsts, groups, strict=True):
            row += sum(self._sums[other] for other in others)
        self._sums = firsts
        self.__dict__.pop("_fit", None)

    def _make_room(self, classes: int, width: int) -> None:
        if (more := classes - len(self._counts)) > 0:
            self._counts = np.pad(self._counts, (0, more))
            self._sums = np.pad(self._sums, ((0, more), (0, width - self._sums.shape[1])))
        if self.scatter_name and not self._scatter.size:
            self._scatter = np.zeros((width, width), order="F")
        self.__dict__.pop("_fit", None)

    def _add_products(self, rows: Floats, sign: int) -> None:
        if self.scatter_name:
            self._scatter = blas.dsyrk(sign, rows.T, beta=1, c=self._scatter, overwrite_c=True)
