"""Comparing the exported files, run as an edge node runs them, with the learner."""

import numpy as np

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images import Pixels
from onceseen_protocol.models.runtime import Model, softmax
from onceseen_trainer.methods.interface import Method

CHECKED_IMAGES = 3
_CONFIDENCE_TOLERANCE = 0.02


def check_export(model: Model, method: Method, images: Pixels) -> None:
    embeddings = np.stack([model.encoder.embed(pixels) for pixels in images])
    for pixels, scores in zip(images, method.scores(images, embeddings), strict=True):
        expected = dict(zip(model.manifest.labels, softmax(scores), strict=True))
        for candidate in model.classify(pixels).top:
            if not abs(candidate.confidence - expected[candidate.label]) <= _CONFIDENCE_TOLERANCE:
                raise OnceseenError(
                    f"The exported model gives '{candidate.label}' {candidate.confidence:.2f} "
                    f"where the learner gives {expected[candidate.label]:.2f}. "
                    "Nothing was published, and the batch is kept. Please report this fault."
                )
