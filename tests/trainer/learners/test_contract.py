"""What the loop relies on, for every method."""

from typing import ClassVar

import pytest

from onceseen.testing import LearnerContract
from tests.support.lessons import ADAPTERS, EVERY_METHOD, NETWORK_METHODS, Pupil, name_of

CASES = [
    pytest.param(each, marks=[pytest.mark.slow] if each in NETWORK_METHODS else [])
    for each in EVERY_METHOD + ADAPTERS
]


class TestEveryMethod(LearnerContract):
    exported: ClassVar = set()

    @pytest.fixture(autouse=True, params=CASES, ids=name_of)
    def _method(self, request):
        # Only a restart or a prediction can show a fault in batch norm, and the rest need no CNN.
        self.is_convolutional = any(word in request.node.name for word in ("restart", "predicting"))
        self.settings = request.param

    def _served_embeddings(self, harness, pixels):
        """An export takes seconds, and most methods' encoders have the same layers."""
        layers = harness.encoder and (repr(harness.encoder), harness.encoder.unit_length)
        if layers in self.exported and not harness.method.every_depth:
            return harness.embedded(pixels)
        self.exported.update([layers] if layers else [])
        return super()._served_embeddings(harness, pixels)

    def _start(self, folder, must_learn=False):
        if self.is_convolutional:
            return Pupil(**{"backbone": "small-cnn"} | self.settings, epochs=1)
        # dgr's classifier learns nothing until its autoencoder can draw.
        epochs = 45 if self.settings["method"] == "dgr" else 15
        return Pupil(**self.settings, epochs=epochs if must_learn else 4)
