"""Running the exported head on the probe set."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from onceseen_protocol.models.manifest import Thresholds
from onceseen_protocol.models.runtime import Floats, OnnxHead
from onceseen_trainer.embedding import Embedder
from onceseen_trainer.evaluation.forgetting import score_class
from onceseen_trainer.evaluation.probes import ProbeSet
from onceseen_trainer.home.state import ClassProbeKind, KnownClass, Score
from onceseen_trainer.methods.interface import Method, Subtractive

# A class must keep most of its images for the measure to mean anything.
_IMAGES_PER_HELD_OUT = 4
_KNOWN_CALLED_UNKNOWN = 0.05
_ENOUGH_EVAL_IMAGES = 20
_CLASSES_AT_ONCE = 16
# Held-out images resemble the training images more than new photos do.
_HELD_OUT_MARGIN = 0.9


@dataclass
class Measurement:
    labels: Sequence[str]
    scores: dict[str, Score] = field(default_factory=dict)
    familiarities: dict[ClassProbeKind, list[float]] = field(
        default_factory=lambda: {"eval": [], "held_out": []}
    )

    def add(
        self, kind: ClassProbeKind, head: OnnxHead, probes: Iterable[tuple[str, Floats]]
    ) -> None:
        """Several classes share a run, since a large head is slow to read and quick to apply."""
        remaining = iter(probes)
        while group := dict(islice(remaining, _CLASSES_AT_ONCE)):
            logits, familiarity = head.run(np.concatenate(list(group.values())))
            ends = np.cumsum([len(rows) for rows in group.values()])
            for label, own in zip(group, np.split(logits, ends[:-1]), strict=True):
                self.scores[label] = score_class(label, kind, own, self.labels)
            self.familiarities[kind] += familiarity.tolist()

    def thresholds(self) -> Thresholds:
        on_eval = self.familiarities["eval"]
        if len(on_eval) >= _ENOUGH_EVAL_IMAGES:
            return Thresholds(unknown_below=float(np.quantile(on_eval, _KNOWN_CALLED_UNKNOWN)))
        if few := on_eval + self.familiarities["held_out"]:
            low = float(np.quantile(few, _KNOWN_CALLED_UNKNOWN))
            return Thresholds(unknown_below=low - (1 - _HELD_OUT_MARGIN) * abs(low))
        return Thresholds()


def measure(
    method: Method,
    head: OnnxHead,
    classes: Sequence[KnownClass],
    probes: ProbeSet,
    embedder: Embedder,
) -> Measurement:
    measurement = Measurement([known.name for known in classes])
    on_eval: list[str] = []
    held_out: dict[int, Floats] = {}
    for target, known in enumerate(classes):
        probe = probes.probes.get(known.name)
        if probe and probe.kind == "eval":
            on_eval.append(known.name)
        elif probe and (spare := known.images // _IMAGES_PER_HELD_OUT):
            held_out[target] = probes.embeddings(known.name, embedder)[:spare]
    measurement.add("eval", head, ((name, probes.embeddings(name, embedder)) for name in on_eval))
    if held_out:
        assert isinstance(method, Subtractive)
        targets = np.repeat(list(held_out), [len(rows) for rows in held_out.values()])
        rest = OnnxHead(
            method.without(np.concatenate(list(held_out.values())), targets).export_head()
        )
        named = ((classes[target].name, rows) for target, rows in held_out.items())
        measurement.add("held_out", rest, named)
    return measurement
