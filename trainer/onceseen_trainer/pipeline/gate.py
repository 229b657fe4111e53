"""The release gate: whether an update harms old classes, or has labels that cannot be right."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from onceseen_protocol.models.loading import model_of
from onceseen_protocol.models.runtime import Floats, Model, OnnxHead
from onceseen_trainer.encoders.embedder import Embedder, OnnxEmbedder
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.spool import ClosedBatch, SpooledImages
from onceseen_trainer.home.state import State
from onceseen_trainer.learners.contract import NO_PIXELS, Learner, Subtractive
from onceseen_trainer.learners.rows import RowView
from onceseen_trainer.learners.scores import Finding, KnownClass, Score
from onceseen_trainer.pipeline.draft import Draft

_MOST_NAMED = 5
_IMAGES_TRIED = 24
_NEW_CLASSES_TRIED = 20
_FEWEST_TO_BE_SURE = 8
# The shares were chosen on small lessons from the validation photos of eight subjects.
_SUSPECT_SHARE = 0.5
_RESEMBLANCE_SHARE = 0.75
_COLLISION_SHARE = 0.45
# Of the images of known classes: in the whole batch, and under any one label.
_CONTRADICTED_SHARE, _CONTRADICTED_SHARE_OF_ONE = 0.25, 0.6
_CONFIDENT = 0.8
# As a share of the errors that guessing would make.
_MIXED_SHARE = 0.55

Labels = NDArray[np.str_]


@dataclass(frozen=True)
class Sample:
    """Some of a label's images, and what the served model made of each."""

    label: str
    embeddings: Floats
    answers: Labels
    is_familiar: NDArray[np.bool_]
    is_confident: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.answers)

    @property
    def rival(self) -> str:
        return _commonest(self.answers[self.answers != self.label])

    @property
    def contradicted(self) -> int:
        return int(((self.answers != self.label) & self.is_familiar & self.is_confident).sum())


class Gate:
    """For one batch."""

    def __init__(self, blobs: Blobs, before: State, batch: ClosedBatch, budget: float) -> None:
        self._blobs, self._before, self._batch, self.budget = blobs, before, batch, budget
        self._samples: list[Sample] = []

    def served_model(self, embedder: Embedder) -> Model | None:
        """The embedder is the served one."""
        assert isinstance(embedder, OnnxEmbedder)
        if not (release := self._before.release):
            return None
        return model_of(release.manifest, embedder.encoder, self._blobs.read)

    def ask_served_model(
        self, embedder: Embedder, images: SpooledImages, embeddings: RowView | None
    ) -> None:
        """What it makes of the batch's images. The embedder is the served one."""
        if not (release := self._before.release):
            return
        served = release.manifest
        head, labels = OnnxHead(self._blobs.read(served.head)), np.array(served.labels)
        for label, all_rows in images.rows_by_label().items():
            rows = sorted(all_rows, key=images.hashes.__getitem__)[:_IMAGES_TRIED]
            own = (
                embeddings[rows] if embeddings else np.stack([*embedder.each(images.pixels[rows])])
            )
            scores, familiarity = head.run(own)
            is_familiar = familiarity >= served.thresholds.least_familiarity
            is_confident = softmax(scores, axis=1).max(1) >= _CONFIDENT
            sample = Sample(label, own, labels[scores.argmax(1)], is_familiar, is_confident)
            self._samples.append(sample)

    def judge(
        self, draft: Draft, classes: Sequence[KnownClass], again: Mapping[str, Score]
    ) -> list[Finding]:
        """Given the update, and its scores on the images that measured the classes before it."""
        if (edit := self._batch.edit) and not (edit.upgrade or edit.combination):
            return []
        # A correction is meant to change a class's answers.
        scores = {k.name: k.score for k in self._before.classes if k.name not in draft.remeasured}
        served, old = [k.name for k in classes], {k.name for k in self._before.classes}
        # The served model could not answer with a class that was paused.
        paused = {known.name for known in self._before.classes if known.paused}
        samples = [each for each in self._samples if each.label not in paused]
        of_new = [each for each in samples if each.label not in old]
        twins = [e for e in of_new if (e.answers == e.rival).mean() >= _SUSPECT_SHARE]
        twins = [each for each in twins if len(each) >= _FEWEST_TO_BE_SURE]
        contradicted = _contradicted([each for each in samples if each.label in old])
        mixed = _mixed(of_new[:_NEW_CLASSES_TRIED])

        # An honest lesson shows something, so once half of it is learned, the other half follows.
        doubted = {each.label: each for each in (*twins, *contradicted, *mixed)}
        found: list[Finding] = []
        if relearned := _cross_validated(draft.total.learner, served, [*doubted.values()]):
            found += _collisions(twins, relearned)
            found += _contradictions(contradicted, relearned)
            found += _mix_ups({each.label: relearned[each.label] for each in mixed})
        named = {finding.label for finding in found}
        warnings = _resemblances([each for each in samples if each.label not in named])
        return [*draft.findings, *found, *harm(scores, again, self.budget), *warnings]


def _commonest(labels: Labels) -> str:
    return str(Counter(labels.tolist()).most_common(1)[0][0]) if len(labels) else ""


def _contradicted(samples: list[Sample]) -> list[Sample]:
    count = sum(each.contradicted for each in samples)
    if count >= max(_FEWEST_TO_BE_SURE, _CONTRADICTED_SHARE * sum(map(len, samples))):
        return [each for each in samples if each.contradicted]
    least = _CONTRADICTED_SHARE_OF_ONE
    return [e for e in samples if e.contradicted >= max(_FEWEST_TO_BE_SURE, least * len(e))]


def _mixed(samples: list[Sample]) -> list[Sample]:
    """A quick first look, by each image's distance to the means of the others."""
    if len(samples := [each for each in samples if len(each) >= _FEWEST_TO_BE_SURE // 2]) < 2:
        return []
    means, errors = np.stack([each.embeddings.mean(axis=0) for each in samples]), 0
    for own, each in enumerate(samples):
        distances = np.linalg.norm(each.embeddings[:, None] - means, axis=2)
        distances[:, own] *= len(each) / (len(each) - 1)
        errors += int((distances.argmin(axis=1) != own).sum())
    return samples if _is_like_guessing(errors, sum(map(len, samples)), len(samples)) else []


def _is_like_guessing(errors: int, images: int, classes: int) -> bool:
    return errors >= max(_FEWEST_TO_BE_SURE, _MIXED_SHARE * images * (1 - 1 / classes))


def _cross_validated(
    learner: Learner, labels: list[str], samples: list[Sample]
) -> dict[str, Labels]:
    """By label, each image's answer from the learner without that half of the sample."""
    if not (samples and isinstance(learner, Subtractive)):
        return {}
    numbers = {label: number for number, label in enumerate(labels)}
    rows = np.concatenate([each.embeddings for each in samples])
    targets = np.repeat([numbers[each.label] for each in samples], list(map(len, samples)))
    answers = np.empty_like(targets)
    for half in (slice(0, None, 2), slice(1, None, 2)):
        with learner.without(rows[half], targets[half]):
            answers[half] = learner.scores(NO_PIXELS, rows[half]).argmax(1)
    return {e.label: np.array(labels)[answers[targets == numbers[e.label]]] for e in samples}


def _collisions(twins: list[Sample], relearned: Mapping[str, Labels]) -> Iterator[Finding]:
    """The images of a second name for one thing go either way."""
    for each in twins:
        if (share := (relearned[each.label] == each.rival).mean()) >= _COLLISION_SHARE:
            yield Finding(kind="collision", label=each.label, rival=each.rival, share=share)


def _contradictions(samples: list[Sample], relearned: Mapping[str, Labels]) -> list[Finding]:
    lost = sum(int((relearned[each.label] != each.label).sum()) for each in samples)
    if lost < _CONTRADICTED_SHARE * sum(map(len, samples)):
        return []
    return _worst(
        Finding(kind="contradiction", label=e.label, rival=e.rival, share=e.contradicted / len(e))
        for e in samples
    )


def _mix_ups(relearned: Mapping[str, Labels]) -> list[Finding]:
    """Among a lesson's new classes. What goes to a known class is another matter."""
    among = {label: own[np.isin(own, [*relearned])] for label, own in relearned.items()}
    wrong = {label: own[own != label] for label, own in among.items()}
    errors, images = sum(map(len, wrong.values())), sum(map(len, among.values()))
    if not (among and _is_like_guessing(errors, images, len(among))):
        return []
    return _worst(
        Finding(kind="mix-up", label=k, rival=_commonest(own), share=len(own) / len(relearned[k]))
        for k, own in wrong.items()
        if len(own)
    )[:1]


def _resemblances(samples: list[Sample]) -> Iterator[Finding]:
    for each in samples:
        if (
            share := ((each.answers == each.rival) & each.is_familiar).mean()
        ) >= _RESEMBLANCE_SHARE:
            yield Finding(kind="resemblance", label=each.label, rival=each.rival, share=share)


def harm(
    before: Mapping[str, Score | None], after: Mapping[str, Score], budget: float
) -> list[Finding]:
    harmed, lost, total = [], 0.0, 0
    for label, old in before.items():
        if old is None or (now := after.get(label)) is None:
            continue
        drop = old.accuracy - now.accuracy
        lost, total = lost + drop * now.total, total + now.total
        if drop > 0:
            rivals = Counter(now.mistaken_for) - Counter(old.mistaken_for)
            rival = max(rivals, key=rivals.__getitem__, default="")
            harmed.append(Finding(kind="harm", label=label, rival=rival, share=drop))
    # On a few images, a few more can be lost by chance.
    if lost <= budget * total + 2 * (total * budget * (1 - budget)) ** 0.5:
        return []
    return _worst(harmed)


def _worst(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -finding.share)[:_MOST_NAMED]
