"""The first half of an update: the method and the probe set take in a batch, or an edit."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.models.manifest import Encoder, EncoderVariant
from onceseen_protocol.models.runtime import Floats
from onceseen_protocol.progress import log
from onceseen_trainer.encoders.devices import uses_gpu
from onceseen_trainer.encoders.embedder import Embedder, OnnxEmbedder
from onceseen_trainer.encoders.source import shown_name
from onceseen_trainer.evaluation.calibration import FEWEST_IMAGES, altered_copies
from onceseen_trainer.home.embedding_cache import EmbeddingCache
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.images import SHAPES
from onceseen_trainer.home.spool import ClosedBatch, SpooledImages
from onceseen_trainer.home.state import Setup, State
from onceseen_trainer.learners.catalogue import method_for
from onceseen_trainer.learners.contract import Batch, Job, Summing
from onceseen_trainer.pipeline.draft import Draft
from onceseen_trainer.pipeline.edits.apply import apply_edit
from onceseen_trainer.pipeline.embed import Embedded
from onceseen_trainer.pipeline.gate import Gate
from onceseen_trainer.pipeline.measure import StandIns, count_probes
from onceseen_trainer.pipeline.probes import Form
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.pipeline.stopwatch import Stopwatch
from onceseen_trainer.pipeline.summaries import Summariser
from onceseen_trainer.pipeline.tasks.catalogue import TASKS
from onceseen_trainer.pipeline.tasks.classes import Embedding
from onceseen_trainer.pipeline.total import Total
from onceseen_trainer.pipeline.upgrade import upgrade

if TYPE_CHECKING:
    import torch


class Fitter:
    """Unless it may `hold_out`, only eval images measure a class."""

    def __init__(
        self,
        home: Home,
        setup: Setup,
        settings: TrainerSettings,
        cache: EmbeddingCache | None,
        hold_out: bool,
    ) -> None:
        self._home, self._setup, self._settings = home, setup, settings
        self._cache, self._hold_out, self._undo_days = cache, hold_out, settings.undo_days
        self._task = TASKS[setup.learning.task]
        self._served: OnnxEmbedder | None = None
        self._on_gpu: Embedder | None = None
        if encoder := home.state().encoder:
            self.embedder_for(encoder)
        if encoder and not settings.workers:
            self._on_gpu = _gpu_embedder(settings.model_copy(update=dict(setup.learning)), encoder)

    def draft(
        self, before: State, batch: ClosedBatch, job: Job, gate: Gate, watch: Stopwatch
    ) -> tuple[Draft, StandIns]:
        """With whatever must make up for too few probes."""
        draft = Draft(self._home.blobs, self._setup, before)
        total, summariser = draft.total, Summariser(draft.total, batch.frames, self._hold_out)
        # An adapted encoder is made from its first batch, which so cannot be taken away.
        may_subtract = isinstance(total.learner, Summing) and before.encoder
        keeps_lesson = bool(may_subtract and (self._undo_days or before.lessons))
        if batch.edit and batch.edit.upgrade:
            return draft, {"site": upgrade(draft, self._home, batch, gate.budget)}
        if batch.edit:
            apply_edit(draft, before, batch.edit)
        if batch.corrections:
            moved = self._task.embed(self._job(draft, batch, batch.corrections, "Correcting"))
            draft.move(summariser.moves(moved, self._home.images))
        train = Embedded(batch.train, batch.train.pixels)
        if batch.train:
            train = self._learn(draft, batch, job, gate, watch)
            for label, rows in train.images.rows_by_label().items():
                total.add_tally(label, train.tally(rows))
            total.add_tally(SHAPES, train.shapes().get(None))
            for label, rows in (things := train.things()).images.rows_by_label().items():
                total.probes.add(label, "held_out", summariser.held_out(things, rows))
        watch.lap("learn")
        assert draft.encoder
        embedder = self.embedder_for(draft.encoder)
        eval = self._add_eval(draft, batch, embedder, keeps_lesson)
        altered: dict[str, Floats] = {}
        paused = {known.name for known in before.classes if known.paused}
        served = {label: count for label, count in total.images.items() if label not in paused}
        if self._task.alters and count_probes(served, total.probes) < FEWEST_IMAGES:
            altered = _altered(batch.train, embedder) if batch.train else draft.altered_copies()
        watch.lap("evaluate")
        if keeps_lesson and (batch.train or batch.eval):
            own = altered if batch.train else {}
            draft.keep_lesson(batch.id, summariser.lesson(train, eval, own))
        watch.lap("learn")
        return draft, {"altered": altered}

    def _learn(
        self, draft: Draft, batch: ClosedBatch, job: Job, gate: Gate, watch: Stopwatch
    ) -> Embedded:
        total, embedded = draft.total, Embedded(batch.train, batch.train.pixels)
        if is_frozen := total.learner.frozen:
            draft.encoder = draft.encoder or self._adapted(_as_batch(total, batch.train, job))
            embedded = self._task.embed(self._job(draft, batch, batch.train, "Learning"))
        things = embedded.things()
        images, embeddings = things.images, things.embeddings if is_frozen else None
        given = _as_batch(total, images, job)
        for label in images.labels:
            total.images[label] = total.images.get(label, 0) + 1
        if draft.encoder:
            examining = self._job(draft, batch, images, "Examining")
            served = replace(examining, embedder=self.embedder_for(draft.encoder))
            self._task.examine(served, things, gate)
        moved = total.learner.learn(replace(given, embeddings=embeddings))
        watch.lap("learn")
        if moved is not None:
            draft.encoder = self._exported(moved)
            watch.lap("export")
        return embedded

    def _add_eval(
        self, draft: Draft, batch: ClosedBatch, embedder: Embedder, alone: bool
    ) -> Embedded:
        total = draft.total
        images = total.probes.contenders(batch.eval, alone)
        given = Embedded(images, images.pixels)
        if is_frozen := total.learner.frozen:
            total.probes.replace_pixels(embedder)
            job = self._job(draft, batch, images, "Measuring")
            given = self._task.embed(replace(job, embedder=embedder, is_eval=True))
        for label, rows in images.rows_by_label().items():
            form: Form = "embeddings" if is_frozen else "pixels"
            total.probes.add(label, "eval", given.lowest(rows, len(rows)), form)
        return given

    def embedder_for(self, encoder: Encoder) -> OnnxEmbedder:
        file = encoder.cpu_file
        if self._served is None or self._served.name != file.sha256:
            self._served = OnnxEmbedder(
                self._home.blobs.verified_path(file), self._settings.threads, self._settings.workers
            )
        return self._served

    def _job(
        self, draft: Draft, batch: ClosedBatch, images: SpooledImages, doing: str
    ) -> Embedding:
        assert draft.encoder
        embedder = self._on_gpu or self.embedder_for(draft.encoder)
        scratch, title = batch.scratch.with_suffix(f".{doing.lower()}"), f"{doing} {batch.name}"
        return Embedding(embedder, images, scratch, title, self._cache, self._home.images, draft)

    # Only a home that trains a network pays for importing torch.

    def _exported(self, network: "torch.nn.Module") -> Encoder:
        from onceseen_trainer.encoders.export import export_float

        file = export_float(network, *self._setup.preprocessing.shape[:2])
        name = shown_name(self._setup.learning.backbone or self._setup.learning.encoder)
        encoder = self._stored(name, {"float32": file})
        if uses_gpu(self._settings.device):
            from onceseen_trainer.encoders.on_gpu import TrainedEmbedder

            path = self._home.blobs.verified_path(encoder.cpu_file)
            self._served = TrainedEmbedder(path, self._settings.threads, network, "cuda")
        return encoder

    def _adapted(self, batch: Batch) -> Encoder:
        from onceseen_trainer.encoders.export import checked_variants
        from onceseen_trainer.learners.trained.adaptation import adapted

        files = checked_variants(adapted(self._setup.learning, batch), batch.job.scratch.parent)
        return self._stored(f"{shown_name(self._setup.learning.encoder)}, adapted", files)

    def _stored(self, name: str, files: dict[str, bytes]) -> Encoder:
        variants = [
            EncoderVariant(precision=p, file=self._home.blobs.add(f)) for p, f in files.items()
        ]
        return Encoder(name=name, identity=variants[-1].file.sha256, variants=variants)


def _as_batch(total: Total, images: SpooledImages, job: Job) -> Batch:
    labels = dict.fromkeys([*total.images, *images.labels])
    indices = {label: index for index, label in enumerate(labels)}
    targets = np.array([indices[label] for label in images.labels], np.int64)
    return Batch(list(labels), targets, images.pixels, None, job)


def _altered(images: SpooledImages, embedder: Embedder) -> dict[str, Floats]:
    rows, copies = zip(*altered_copies(images.pixels), strict=True)
    embeddings, labels = np.stack([*embedder.each(copies)]), [images.labels[row] for row in rows]
    return {label: embeddings[[each == label for each in labels]] for label in labels}


def _gpu_embedder(settings: TrainerSettings, encoder: Encoder) -> Embedder | None:
    try:
        return method_for(settings).gpu_embedder(settings, encoder)
    except OnceseenError as error:
        if settings.device == "cuda":
            raise
        log.warning("Embedding on the CPU, with the home's own copy of the encoder. %s", error)
        return None
