"""Running the exported head on the probe set."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from onceseen_protocol.models.manifest import Thresholds
from onceseen_protocol.models.runtime import Floats, OnnxHead
from onceseen_protocol.parallel import map_in_threads
from onceseen_protocol.progress import log
from onceseen_trainer.encoders.embedder import OnnxEmbedder
from onceseen_trainer.evaluation.calibration import FEWEST_IMAGES, Answers, calibrate
from onceseen_trainer.evaluation.forgetting import score_class
from onceseen_trainer.home.state import Probe, State
from onceseen_trainer.learners.contract import Learner, Subtractive
from onceseen_trainer.learners.scores import ClassProbeKind, KnownClass, Score
from onceseen_trainer.pipeline.probes import ProbeSet

# A class must keep most of its images for the measure to mean anything.
_IMAGES_PER_HELD_OUT = 4
_IMAGES_AT_ONCE = 128
_BYTES_AT_ONCE = 20_000_000

# Embeddings by the kind of image, and then by label.
StandIns = Mapping[str, Mapping[str, Floats]]


class Measurement:
    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = labels
        self._numbers = {label: number for number, label in enumerate(labels)}
        self.scores: dict[str, Score] = {}
        self.answers: dict[str, Answers] = {}

    def add(
        self, kind: ClassProbeKind, head: bytes, probes: Iterable[tuple[str, Floats]], threads: int
    ) -> None:
        """Several classes share a run, since a large head is slow to read and quick to apply."""
        loaded = OnnxHead(head)

        def run(group: dict[str, Floats]) -> Answers:
            logits, familiarity = loaded.run(np.concatenate(list(group.values())))
            ends = np.cumsum([len(rows) for rows in group.values()])
            for label, own in zip(group, np.split(logits, ends[:-1]), strict=True):
                self.scores[label] = score_class(label, kind, own, self.labels)
            targets = [self._numbers[label] for label, rows in group.items() for _ in rows]
            return Answers.of(logits, familiarity, targets)

        parts = list(map_in_threads(run, _in_groups(probes), threads))
        self.answers[kind] = Answers.joined(parts)

    def make_up_with(self, stand_ins: StandIns, head: bytes) -> None:
        """Too few probe images set no threshold. These do, though they measure no accuracy."""
        for kind, by_label in stand_ins.items():
            if served := {
                label: rows for label, rows in by_label.items() if label in self._numbers
            }:
                targets = [self._numbers[label] for label, rows in served.items() for _ in rows]
                found = OnnxHead(head).run(np.vstack([*served.values()]))
                self.answers[kind] = Answers.of(*found, targets)


def count_probes(images: Mapping[str, int], probes: ProbeSet) -> int:
    """The images that measure these classes."""
    return sum(_usable(probes.probes.get(label), count) for label, count in images.items())


def _usable(probe: Probe | None, images: int) -> int:
    if probe and probe.kind == "held_out":
        return min(probe.images, images // _IMAGES_PER_HELD_OUT)
    return probe.images if probe else 0


def _in_groups(probes: Iterable[tuple[str, Floats]]) -> Iterator[dict[str, Floats]]:
    group: dict[str, Floats] = {}
    images = 0
    for label, rows in probes:
        group[label], images = rows, images + len(rows)
        if images >= min(_IMAGES_AT_ONCE, _BYTES_AT_ONCE / rows[0].nbytes):
            yield group
            group, images = {}, 0
    if group:
        yield group


def measure(
    learner: Learner,
    head: bytes,
    classes: Sequence[KnownClass],
    probes: ProbeSet,
    embedder: OnnxEmbedder,
) -> Measurement:
    measurement = Measurement([known.name for known in classes])
    on_eval: list[str] = []
    held_out: dict[int, Floats] = {}
    for target, known in enumerate(classes):
        probe = probes.probes.get(known.name)
        if probe and probe.kind == "eval":
            on_eval.append(known.name)
        elif spare := _usable(probe, known.images):
            held_out[target] = probes.embeddings(known.name, embedder, spare)
    if on_eval:
        named = ((name, probes.embeddings(name, embedder)) for name in on_eval)
        measurement.add("eval", head, named, embedder.threads)
    if held_out:
        assert isinstance(learner, Subtractive)
        sizes, names = [*map(len, held_out.values())], [classes[each].name for each in held_out]
        targets = np.repeat(list(held_out), sizes)
        rows = np.concatenate([held_out.pop(target) for target in list(held_out)])
        with learner.without(rows, targets):
            rest = learner.export_head()
        by_class = zip(names, np.split(rows, np.cumsum(sizes)[:-1]), strict=True)
        measurement.add("held_out", rest, by_class, embedder.threads)
    return measurement


def thresholds_for(measurement: Measurement, before: State, budget: float) -> Thresholds:
    """An edit brings no images to make up for too few in the probe set."""
    images = sum(map(len, measurement.answers.values()))
    earlier = before.release.manifest.thresholds if before.release else Thresholds()
    still_holds = earlier.reject_budget == budget and "site" not in measurement.answers
    # An upgrade leaves its classes without probes, and a few new ones cannot speak for them.
    speaks_for_few = 2 * len(measurement.scores) < len(measurement.labels)
    if still_holds and speaks_for_few and earlier.calibrated_on == "site":
        return earlier
    if images >= (FEWEST_IMAGES if still_holds else 1):
        return calibrate(measurement.answers, budget, len(measurement.labels))
    if budget and earlier.reject_budget != budget:
        log.warning("With no probe images, the new reject_budget waits for the next batch.")
    return earlier if budget else Thresholds(reject_budget=0)
