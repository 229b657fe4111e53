"""Forgetting: how far a class is below its best, going only by answers on the same images."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean, harmonic_mean

from onceseen_protocol.models.manifest import Metrics, ProbeKind
from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.learners.scores import ClassProbeKind, KnownClass, RunningMean, Score

# Chance goes further than this about one time in forty.
_STANDARD_ERRORS = 2


def score_class(label: str, probe: ClassProbeKind, logits: Floats, labels: Sequence[str]) -> Score:
    answers = Counter(labels[index] for index in logits.argmax(axis=1))
    correct = answers.pop(label, 0)
    mistakes = dict(answers.most_common())
    return Score(probe=probe, correct=correct, total=len(logits), mistaken_for=mistakes)


def with_new_scores(
    classes: Sequence[KnownClass], scores: Mapping[str, Score], again: Mapping[str, Score] | None
) -> list[KnownClass]:
    """The classes have their scores from before an update. `again` has the update's on the very
    images that gave those, and is None if it taught nothing."""
    earlier = {known.name: known.score for known in classes if known.score}
    changed = (now.accuracy != earlier[name].accuracy for name, now in (again or {}).items())
    # Classes that join the mean at 0 would lower it, though no answer has changed.
    if again and not any(changed) and any(score.forgetting for score in earlier.values()):
        again = {name: now for name, now in again.items() if earlier[name].forgetting is not None}

    def follow(name: str) -> Score | None:
        if not ((now := scores.get(name)) and (before := earlier.get(name))):
            return now
        forgetting, images = before.forgetting, before.forgetting_images
        if again is not None:
            forgetting, images = _forgetting(before, again.get(name), now)
        return now.model_copy(update={"forgetting": forgetting, "forgetting_images": images})

    return [known.model_copy(update={"score": follow(known.name)}) for known in classes]


def _forgetting(before: Score, again: Score | None, now: Score) -> tuple[float | None, int]:
    """Drops add up, so it carries over when the images change. No class was ever above 100%."""
    forgetting, images = before.forgetting, before.forgetting_images
    if again and (again.accuracy != before.accuracy or forgetting is None):
        carried = max(forgetting or 0, 0)
        forgetting = round(carried + before.accuracy - again.accuracy, 12)
        images = min(images, again.total) if carried else again.total
    elif again or forgetting is None:
        return forgetting, images
    return min(forgetting, round(1 - now.accuracy, 12)), images


def comparable(classes: Sequence[KnownClass]) -> list[KnownClass]:
    """Where some classes were looked for in scenes, the others count as not measured. Their scores
    are of naming alone, and would read as a high average precision."""
    found = {k.name for k in classes if k.score and k.score.ap50 is not None}
    return [
        known.model_copy(update={"score": None}) if found and known.name not in found else known
        for known in classes
    ]


def summarise(classes: Sequence[KnownClass]) -> Metrics:
    """Accuracy over all probe images, and the mean forgetting of classes measured before. Where any
    class was looked for in scenes, the figures are of those classes, and each weighs the same."""
    if not (scores := [known.score for known in classes if known.score]):
        return Metrics()
    found = [score for score in scores if score.ap50 is not None]
    scores, map50 = found or scores, fmean(score.accuracy for score in found) if found else None
    drops = [score.forgetting for score in scores if score.forgetting is not None]
    behind = [score.forgetting_images for score in scores if score.forgetting is not None]
    return Metrics(
        probe=scores[0].probe if len({score.probe for score in scores}) == 1 else "mixed",
        probe_images=(images := sum(score.total for score in scores)),
        accuracy=sum(score.correct for score in scores) / images if map50 is None else map50,
        map50=map50,
        map=fmean(score.ap or 0 for score in found) if found else None,
        forgetting=round(fmean(drops), 10) + 0.0 if drops else None,
        forgetting_images=sum(behind) or None,
        forgetting_margin=_margin(fmean(drops), behind) if drops else None,
    )


def _margin(share: float, images: Sequence[int]) -> float:
    """Down to Wilson's lower bound, with a correction for continuity. Every class weighs the same
    in the mean, so the small ones decide how sure it is."""
    count, z = len(images) * harmonic_mean(images), _STANDARD_ERRORS
    seen = max(share - 0.5 / count, 0)
    spread = z * math.sqrt(seen * (1 - seen) / count + (z / count / 2) ** 2)
    return max(share - max(seen + z**2 / count / 2 - spread, 0) / (1 + z**2 / count), 0)


def with_incremental_average(
    metrics: Metrics, means: Mapping[ProbeKind, RunningMean], teaches: bool = True
) -> tuple[Metrics, dict[ProbeKind, RunningMean]]:
    """Averages accuracy over the updates that were measured on the same kind of probe."""
    if metrics.probe is None or metrics.accuracy is None:
        return metrics, dict(means)
    before = means.get(metrics.probe, RunningMean())
    mean = RunningMean(total=before.total + metrics.accuracy, count=before.count + 1)
    if before.count and not teaches:
        mean = before
    averaged = metrics.model_copy(update={"average_incremental_accuracy": mean.total / mean.count})
    return averaged, {**means, metrics.probe: mean}
