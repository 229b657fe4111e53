"""Comparing an update with the version before it, on the same images."""

from collections.abc import Mapping, Sequence

from onceseen_trainer.encoders.embedder import OnnxEmbedder
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.spool import ClosedBatch
from onceseen_trainer.learners.scores import KnownClass, Score
from onceseen_trainer.pipeline.draft import Draft
from onceseen_trainer.pipeline.intake.sorting import image_changes
from onceseen_trainer.pipeline.measure import measure
from onceseen_trainer.pipeline.probes import ProbeSet


def teaches(home: Home, batch: ClosedBatch, served: Sequence[KnownClass]) -> bool:
    """Whether the update can change an answer. Eval images, names and thresholds cannot."""
    if batch.train or len(served) != sum(not known.paused for known in home.state().classes):
        return True
    if batch.edit and (batch.edit.regroups or batch.edit.upgrade or batch.edit.combination):
        return not batch.edit.regroups
    learned = map(home.images.find, image_changes(batch, home))
    return any(image and image.split == "train" for image in learned)


def on_earlier_probes(
    home: Home,
    draft: Draft,
    head: bytes,
    classes: Sequence[KnownClass],
    scores: Mapping[str, Score],
    embedder: OnnxEmbedder,
) -> dict[str, Score]:
    """The update's scores on the images that measured each class before it. A class that returns
    brings new ones, and one that was corrected may have lost the old."""
    before, total = home.state(), draft.total
    earlier = {known.id: known for known in before.classes}
    again, returned = {}, {}
    for known in classes:
        if not (known.score and (now := scores.get(known.name)) and (old := earlier.get(known.id))):
            continue
        if known.score.ap50 is not None:
            continue
        probe = before.probes[old.name]
        is_embedded_again = draft.comparison and known.name not in draft.remeasured
        is_same = is_embedded_again or probe == total.probes.probes[known.name]
        if is_same and now.total == known.score.total:
            again[known.name] = now
        elif known.name not in draft.remeasured:
            returned[known.name] = probe
    # As many are held out as were then.
    as_then = [earlier[k.id] if k.name in returned else k for k in classes]
    probes = ProbeSet(home.blobs, returned)
    return again | measure(total.learner, head, as_then, probes, embedder).scores
