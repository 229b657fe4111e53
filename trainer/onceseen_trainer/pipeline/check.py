"""Comparing the exported files, run as an edge node runs them, with the learner."""

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.models.runtime import Floats, Model, softmax

_CONFIDENCE_TOLERANCE = 0.02


def check_export(model: Model, embeddings: Floats, own_scores: Floats) -> None:
    for embedding, scores in zip(embeddings, own_scores, strict=True):
        shares = softmax(scores * model.manifest.thresholds.confidence_scale)
        expected = dict(zip(model.manifest.labels, shares, strict=True))
        for candidate in model.judge(embedding).top:
            if not abs(candidate.confidence - expected[candidate.label]) <= _CONFIDENCE_TOLERANCE:
                raise OnceseenError(
                    f"The exported model gives '{candidate.label}' {candidate.confidence:.2f} "
                    f"where the learner gives {expected[candidate.label]:.2f}. "
                    "Nothing was published. Please report this fault."
                )
