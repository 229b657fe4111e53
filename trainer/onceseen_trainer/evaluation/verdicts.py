"""How well parts are told to be good or flawed."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from onceseen_protocol.models.manifest import Manifest, Metrics
from onceseen_protocol.text import counted, percent
from onceseen_trainer.evaluation.measures import Measures
from onceseen_trainer.learners.scores import ClassProbeKind, Score

_ENOUGH_TO_LEARN = 16
_ENOUGH_FLAWS = 10


class Verdict(NamedTuple):
    flaw_score: float
    label: str

    @property
    def flawed(self) -> bool:
        return self.flaw_score > 1


def score_verdicts(
    by_label: Mapping[str, Sequence[Verdict]], good: str, probe: ClassProbeKind
) -> Score:
    """A verdict is right if it passes a good part or flags a flawed one, under whatever name."""
    pairs = [(label, verdict) for label, own in by_label.items() for verdict in own]
    wrong = Counter(each.label for label, each in pairs if each.flawed == (label == good))
    right = len(pairs) - wrong.total()
    return Score(
        probe=probe, correct=right, total=len(pairs), mistaken_for=dict(wrong.most_common())
    )


def on_parts(good: Iterable[Verdict], flawed: Iterable[Verdict]) -> Metrics:
    passing, failing = (np.array([each.flaw_score for each in own]) for own in (good, flawed))
    auroc = None
    if len(passing) and len(failing):
        below = (np.sort(passing).searchsorted(failing, side) for side in ("left", "right"))
        auroc = fmean(each.mean() for each in below) / len(passing)
    return Metrics(
        auroc=auroc,
        missed=float((failing <= 1).mean()) if len(failing) else None,
        false_alarms=float((passing > 1).mean()) if len(passing) else None,
        flawed_images=len(failing),
        good_images=len(passing),
    )


def cautions(manifest: Manifest) -> list[str]:
    """Where there are too few photos to tell."""
    if not manifest.products:
        return []
    found, lines = manifest.metrics, []
    budget = manifest.thresholds.reject_budget
    # Among fewer, not even one false alarm is to be expected.
    needed = math.ceil(1 / budget) if budget else _ENOUGH_FLAWS
    if (fewest := min(product.images for product in manifest.products)) < _ENOUGH_TO_LEARN:
        lines.append(
            f"One product has only {counted(fewest, 'good photo')}, which is too few to inspect it "
            f"well. Teach {_ENOUGH_TO_LEARN} or more."
        )
    tried = min(product.calibration_images for product in manifest.products)
    if (good := min(found.good_images or 0, tried)) < needed:
        lines.append(
            f"With {counted(good, 'good photo')} to try, there are too few to tell whether the "
            f"budget holds. That takes {needed:,}."
        )
    if (flawed := found.flawed_images or 0) < _ENOUGH_FLAWS:
        lines.append(
            f"With {counted(flawed, 'flawed photo')} to try, there are too few to tell how many "
            f"flaws it misses. Send {_ENOUGH_FLAWS} or more with --split eval."
        )
    return lines


def in_words(found: Metrics | Measures) -> str:
    figures = []
    if found.good_images:
        parts = counted(found.good_images, "good part")
        figures.append(f"false alarms on {percent(found.false_alarms)} of {parts}")
    if found.flawed_images:
        figures.append(f"{percent(found.missed)} of {counted(found.flawed_images, 'flaw')} missed")
    return ", ".join(figures + [f"AUROC {found.auroc or 0:.3f}"] * (found.auroc is not None))
