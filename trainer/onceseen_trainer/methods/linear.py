"""Logistic regression, fitted anew on every embedding so far: what keeping all the data buys."""

import warnings
from functools import cached_property

import numpy as np

from onceseen_protocol.images import Pixels
from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.methods.interface import Batch, Tensors
from onceseen_trainer.onnx_graphs import linear_head

INVERSE_PENALTY = 1.0
_MAX_STEPS = 200


class Linear:
    frozen = True

    def __init__(self, tensors: Tensors) -> None:
        self._kept = dict(tensors)

    def tensors(self) -> Tensors:
        return self._kept

    def learn(self, batch: Batch) -> None:
        assert batch.embeddings is not None
        for name, rows in {"embeddings": batch.embeddings[:], "targets": batch.targets}.items():
            self._kept[name] = np.concatenate([self._kept.get(name, rows[:0]), rows])
        self.__dict__.pop("_fit", None)

    @cached_property
    def _fit(self) -> tuple[Floats, Floats]:
        """The weights and the bias."""
        # A second of importing, which a live trainer should not pay.
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        embeddings, targets = self._kept["embeddings"], self._kept["targets"]
        if not targets.any():
            return np.zeros((embeddings.shape[1], 1)), np.zeros(1)
        scaler = StandardScaler()
        model = LogisticRegression(C=INVERSE_PENALTY, max_iter=_MAX_STEPS)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            model.fit(scaler.fit_transform(embeddings), targets)
        weights = (model.coef_ / scaler.scale_).T
        bias = model.intercept_ - scaler.mean_ @ weights
        if len(bias) == 1:
            # For two classes scikit-learn gives only the second's lead over the first.
            return weights * [-0.5, 0.5], bias * [-0.5, 0.5]
        return weights, bias

    def scores(self, pixels: Pixels, embeddings: Floats) -> Floats:
        weights, bias = self._fit
        return embeddings @ weights + bias

    def export_head(self) -> bytes:
        return linear_head(*self._fit)
