"""Learning to name each photo. Its methods are all that the loop asks of any task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from onceseen_protocol.images import Pixels
from onceseen_protocol.models.manifest import Metrics, Thresholds
from onceseen_protocol.models.runtime import Floats, Model
from onceseen_trainer.encoders.embedder import Embedder, OnnxEmbedder
from onceseen_trainer.home.embedding_cache import EmbeddingCache
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.images import LearnedImages
from onceseen_trainer.home.spool import ClosedBatch, Decoded, Place, SpooledImages
from onceseen_trainer.learners.scores import KnownClass, Score
from onceseen_trainer.pipeline.check import check_export
from onceseen_trainer.pipeline.compare import on_earlier_probes
from onceseen_trainer.pipeline.draft import Draft
from onceseen_trainer.pipeline.embed import Embedded, embed
from onceseen_trainer.pipeline.gate import Gate
from onceseen_trainer.pipeline.measure import StandIns, measure, thresholds_for
from onceseen_trainer.pipeline.stopwatch import Stopwatch


@dataclass(frozen=True)
class Embedding:
    """A job for the encoder."""

    embedder: Embedder
    images: SpooledImages
    scratch: Path
    title: str
    cache: EmbeddingCache | None
    learned: LearnedImages
    draft: Draft
    is_eval: bool = False


@dataclass(frozen=True)
class Exporting:
    """A draft that is to become a version. The home is still at the one before."""

    home: Home
    batch: ClosedBatch
    draft: Draft
    # Those that are served, with their scores from before.
    classes: Sequence[KnownClass]
    embedder: OnnxEmbedder
    stand_ins: StandIns
    reject_budget: float
    teaches: bool
    watch: Stopwatch


@dataclass(frozen=True)
class Exported:
    head: bytes
    thresholds: Thresholds
    scores: dict[str, Score]
    # On the images that measured each class before, if the update teaches.
    again: dict[str, Score] | None
    # Refuses a model that does not answer as its learner does.
    check: Callable[[Model], None]
    # What the task adds to the manifest, and to the figures that follow from the scores.
    fields: dict[str, object] = field(default_factory=dict)
    metrics: Metrics = field(default_factory=Metrics)


class Classes:
    # Whether altered copies of its images can stand in for probes.
    alters = True
    # Whether the inbox takes a sighting that the trainer's model has an answer for.
    keeps_every_sighting = False
    # How many of a batch's images try out the exported head.
    checked_images = 4

    def embed(self, job: Embedding) -> Embedded:
        return Embedded(
            job.images, embed(job.embedder, job.images, job.scratch, job.cache, job.title)
        )

    def pooled(self, output: Floats, pixels: Pixels, place: Place | None = None) -> Floats:
        """From the encoder's output to the embedding of one thing."""
        return output

    def sighted(self, model: Model, thing: Decoded) -> Floats:
        """What the inbox keeps, for later versions to judge."""
        return self.pooled(model.encoder.embed(thing.pixels), thing.pixels, thing.place)

    def for_grouping(self, sighted: Floats) -> Floats:
        return sighted

    def examine(self, job: Embedding, things: Embedded, gate: Gate) -> None:
        """Shows the gate a batch's images. The embedder is the served one."""
        is_frozen = job.draft.total.learner.frozen
        gate.ask_served_model(job.embedder, things.images, things.embeddings if is_frozen else None)

    def export(self, job: Exporting) -> Exported:
        draft, learner, embedder = job.draft, job.draft.total.learner, job.embedder
        head = learner.export_head()
        job.watch.lap("export")
        pixels = (job.batch.train or job.batch.eval).pixels[: self.checked_images]
        if not len(pixels):
            pixels = np.full((1, *draft.setup.preprocessing.shape), 127, np.uint8)
        # Measuring takes images out of the learner, which would then have to solve its head again.
        embeddings = np.stack([self.pooled(embedder.encoder.embed(each), each) for each in pixels])
        expected = learner.scores(pixels, embeddings)
        job.watch.lap("check")

        found = measure(learner, head, job.classes, draft.total.probes, embedder)
        found.make_up_with(job.stand_ins, head)
        # A model of one class cannot name a thing wrongly.
        scores, again = found.scores if len(job.classes) > 1 else {}, None
        if job.teaches:
            again = on_earlier_probes(job.home, draft, head, job.classes, found.scores, embedder)
        thresholds = thresholds_for(found, job.home.state(), job.reject_budget)
        return Exported(
            head, thresholds, scores, again, lambda model: check_export(model, embeddings, expected)
        )
