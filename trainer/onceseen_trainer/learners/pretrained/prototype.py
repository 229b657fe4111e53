"""Class means and one shared covariance on a frozen encoder.

An image goes to the class whose mean is nearest by cosine, once the space is whitened by the
within-class covariance and centred on the mean of the class means.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.linalg import blas, lapack

from onceseen_protocol.images import Pixels
from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.encoders.onnx_graphs import build_head, product
from onceseen_trainer.learners.contract import Targets, Tensors
from onceseen_trainer.learners.pretrained.carrying import ridge_map, with_photos
from onceseen_trainer.learners.sums import Sums

# A multiple of the oracle-approximating estimate (Chen et al., 2010), which is made for the
# covariance's own error. Classes are told apart better with more.
_SHRINKAGE_FACTOR = 2.5
_SHRINKAGE_RANGE = 0.01, 0.9
# With one image per class there is no spread to measure.
_MIN_TOTAL_VARIANCE = 1e-3
# The best for new photos, where no eval images say better.
LOGIT_SCALE = 32
_CLASSES_PER_STEP = 1024
# Familiarity blends the plain cosine to the answer's mean, which spots other kinds of thing, with
# closeness among the means, which spots look-alikes. Few means say little, so the second's share
# grows smoothly from nothing with their number, and is half of its most at about this many.
_MOST_CLOSENESS = 0.6
_CLASSES_FOR_HALF = 20
# Closeness falls with the distance to the nearest mean, over the means' usual length and over the
# distance to the next.
_DISTANCE_WEIGHTS = 0.6, 0.4


@dataclass(frozen=True)
class _Classifier:
    centre: Floats
    # Whitens, and drops every direction in which the class means do not differ.
    projection: Floats
    directions: Floats
    # Of the class means, after the projection.
    lengths: Floats

    @property
    def logit_scale(self) -> float:
        return LOGIT_SCALE / float(self.lengths.mean())


@dataclass(frozen=True)
class Space:
    """The whitened space, scaled so that the class means have about unit length."""

    centre: Floats
    root: Floats
    means: Floats

    def points(self, embeddings: Floats) -> Floats:
        white = linalg.solve_triangular(self.root, (embeddings - self.centre).T, trans="T")
        return np.ascontiguousarray(white.T, np.float32)

    def unwhitened(self, weights: Floats) -> Floats:
        """Weights that do to centred embeddings what these do to points."""
        return np.asarray(linalg.solve_triangular(self.root, weights))


class Prototype(Sums):
    def __init__(self, tensors: Tensors) -> None:
        super().__init__(tensors)
        # A home of the first release has none, and so keeps its answers: it gets the least.
        usual = 0 if "sums" in tensors else _SHRINKAGE_FACTOR
        self._shrinkage_factor = np.array(tensors.get("shrinkage_factor", [usual]), np.float64)

    def constants(self) -> Tensors:
        return {"shrinkage_factor": self._shrinkage_factor}

    def whitened(self, embeddings: Floats) -> Floats:
        offsets = embeddings - self._centre()
        white: Floats = linalg.solve_triangular(self._covariance_root(), offsets.T, trans="T")
        return white.T

    def space(self) -> Space:
        centre, root = self._centre(), self._covariance_root()
        means = linalg.solve_triangular(root, (self._means() - centre).T, trans="T").T
        # A single class lies at the centre.
        length = np.linalg.norm(means, axis=1).mean() if len(means) > 1 else np.sqrt(len(root))
        length = max(length, 1e-6)
        return Space(centre, root * length, np.asarray(means / length, np.float32))

    def carried(self, old: Floats, new: Floats, targets: Targets) -> "Prototype":
        # From the whitened space, the map keeps the small differences that tell classes apart.
        weights, offset = ridge_map(self.whitened(old), new.astype(np.float64))
        means: Floats = self.whitened(self._means()) @ weights + offset
        plain = linalg.solve_triangular(self._covariance_root(), weights)
        within: Floats = plain.T @ blas.dsymm(1, self._within(), plain)
        counts, known = self._counts, targets >= 0
        means, within = with_photos(counts, means, within, new[known], targets[known])
        sums = means * counts[:, None]
        scatter = lapack.dtrttp(within + means.T @ sums)[0]
        fresh = Prototype({}).constants()
        return Prototype({**fresh, "counts": counts, "sums": sums, "scatter": scatter})

    def _steps(self) -> Iterator[slice]:
        """With thousands of classes, each copy of all the means would take 100 MB."""
        starts = range(0, len(self._counts), _CLASSES_PER_STEP)
        return (slice(start, start + _CLASSES_PER_STEP) for start in starts)

    def _means(self, classes: slice = slice(None)) -> Floats:
        means: Floats = self._sums[classes] / self._counts[classes, None]
        return means

    def _centre(self) -> Floats:
        centre: Floats = (1 / self._counts) @ self._sums / len(self._counts)
        return centre

    def _within(self) -> Floats:
        """The scatter around the class means, in the upper triangle."""
        scatter: Floats = self._scatter.copy(order="F")
        for step in self._steps():
            weighted = self._sums[step] / np.sqrt(self._counts[step, None])
            scatter = blas.dsyrk(-1, weighted.T, beta=1, c=scatter, overwrite_c=True)
        return scatter

    def _covariance_root(self) -> Floats:
        (classes, size), covariance = self._sums.shape, self._within()
        covariance /= (freedom := max(self._counts.sum() - classes, 1))
        variance = max(np.trace(covariance), _MIN_TOTAL_VARIANCE)
        estimate = _oracle_shrinkage(covariance, variance, freedom)
        shrinkage = np.clip(self._shrinkage_factor[0] * estimate, *_SHRINKAGE_RANGE)
        covariance *= 1 - shrinkage
        covariance[np.diag_indices(size)] += shrinkage * variance / size
        root: Floats = linalg.cholesky(covariance, overwrite_a=True)
        return root

    def _projection(self, centre: Floats) -> Floats:
        (classes, size), root = self._sums.shape, self._covariance_root()
        if classes > size:
            # So many means leave no direction to drop.
            inverse: Floats = lapack.dtrtri(root, overwrite_c=True)[0]
            return inverse
        white = linalg.solve_triangular(root, (self._means() - centre).T, trans="T")
        spreads, axes = linalg.eigh(white.T @ white)
        if not (kept := spreads > 1e-9 * max(spreads[-1], 1)).any():
            return np.zeros((size, 1))
        basis = white @ axes[:, kept] / np.sqrt(spreads[kept])
        projection: Floats = linalg.solve_triangular(root, basis)
        return projection

    @cached_property
    def _fit(self) -> _Classifier:
        projection = self._projection(centre := self._centre()).astype(np.float32)
        points = np.empty((len(self._counts), projection.shape[1]), np.float32)
        for step in self._steps():
            points[step] = (self._means(step) - centre).astype(np.float32) @ projection
        lengths = np.sqrt(np.einsum("ij,ij->i", points, points)).clip(min=1e-9)
        points /= lengths[:, None]
        return _Classifier(centre.astype(np.float32), projection, points.T, lengths)

    def scores(self, pixels: Pixels, embeddings: Floats) -> Floats:
        fit = self._fit
        return (embeddings - fit.centre) @ fit.projection @ fit.directions * fit.logit_scale

    def export_head(self) -> bytes:
        scale = np.array(self._fit.logit_scale, np.float32)
        return self.head_with("scores = Mul(along, logit_scale)", {"logit_scale": scale})

    def head_with(self, scoring: str, own_constants: Tensors) -> bytes:
        """`scoring` is a piece of the body that makes `scores`, from `centred` or from `along`."""
        fit = self._fit
        classes, size = self._sums.shape
        share = _MOST_CLOSENESS * (classes - 1) / (classes + _CLASSES_FOR_HALF)
        constants = {
            "centre": fit.centre,
            "tiny": 1e-12,
            "one": 1,
            "twice_lengths": 2 * fit.lengths,
            "square_lengths": fit.lengths**2,
            "usual_length": fit.lengths.mean(),
            "weights": [1 - share, *(-share * weight for weight in _DISTANCE_WEIGHTS)],
            "share": share,
        }
        projecting, projection = product("point", "centred", fit.projection)
        comparing, directions = product("along", "point", fit.directions)
        body = f"""
            last_axis = Constant <value_ints = [1]> ()
            centred = Sub(embedding, centre)
            {projecting}
            {comparing}
            {scoring}

            answer = ArgMax <axis = 1, keepdims = 0> (along)
            mean_steps = Gather(means, answer)
            mean = Cast <to = 1> (mean_steps)
            unit_mean = LpNormalization <axis = 1> (mean)
            products = Mul(embedding, unit_mean)
            cosine = ReduceSum(products, last_axis)

            pull = Mul(along, twice_lengths)
            relative_squares = Sub(square_lengths, pull)
            two = Constant <value_ints = [{min(classes, 2)}]> ()
            least_two, _classes = TopK <largest = 0> (relative_squares, two)
            own_square = ReduceSumSquare(point, last_axis)
            squares = Add(least_two, own_square)
            safe_squares = Max(squares, tiny)
            distances = Sqrt(safe_squares)
            nearest = ReduceMin(distances, last_axis)
            second = ReduceMax(distances, last_axis)
            unbounded = Div(nearest, usual_length)
            over_usual = Min(unbounded, one)
            over_second = Div(nearest, second)

            terms = Concat <axis = 1> (cosine, over_usual, over_second)
            blend = MatMul(terms, weights)
            familiarity = Add(blend, share)
        """
        floats = {name: np.array(value, np.float32) for name, value in constants.items()}
        means = np.vstack([_as_int8(self._sums[step]) for step in self._steps()])
        floats |= projection | directions | {"means": means, **own_constants}
        return build_head(size, classes, body, floats)


def _oracle_shrinkage(upper: Floats, variance: float, freedom: int) -> float:
    """Few photos that vary in many ways need much, and many photos little. Only the covariance's
    upper triangle is filled."""
    squares = 2 * np.einsum("ij,ij->", upper, upper) - np.square(upper.diagonal()).sum()
    unevenness = max(squares - variance**2 / len(upper), 1e-30)
    return float((squares + variance**2) / (freedom + 1) / unevenness)


def _as_int8(rows: Floats) -> NDArray[np.int8]:
    """Each row's direction, which is all that a cosine needs."""
    steps = np.round(rows * (127 / np.abs(rows).max(axis=1, keepdims=True).clip(min=1e-20)))
    return np.asarray(steps, np.int8)
