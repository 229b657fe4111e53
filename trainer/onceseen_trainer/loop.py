"""The one loop: collect, learn, export, evaluate, check, gate, commit, publish, prune."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone

import numpy as np
from safetensors.numpy import load, save

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.models.manifest import Encoder, EncoderVariant, Manifest
from onceseen_protocol.models.runtime import Model, OnnxHead
from onceseen_protocol.progress import log
from onceseen_protocol.settings import Settings
from onceseen_protocol.streams.interface import Reader
from onceseen_trainer.check import CHECKED_IMAGES, check_export
from onceseen_trainer.devices import uses_gpu
from onceseen_trainer.embedding import Embedder, EmbeddingCache, OnnxEmbedder
from onceseen_trainer.encoders.source import shown_name
from onceseen_trainer.evaluation.forgetting import (
    summarise,
    with_incremental_average,
    with_new_scores,
)
from onceseen_trainer.evaluation.gate import Gate
from onceseen_trainer.evaluation.measuring import measure
from onceseen_trainer.evaluation.probes import ProbeSet
from onceseen_trainer.failures import MACHINE_FAULTS, counting_attempts, describe_failure
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.orders import obey
from onceseen_trainer.home.state import Candidate, KnownClass, State, Update, why_held
from onceseen_trainer.home.versions import prune
from onceseen_trainer.intake.collector import Collector
from onceseen_trainer.intake.spool import ClosedBatch
from onceseen_trainer.methods import find_method
from onceseen_trainer.methods.interface import Batch, Job, Method, Subtractive
from onceseen_trainer.rows import RowView
from onceseen_trainer.stopwatch import Stopwatch


class Loop:
    """Needs the home's lock. Unless it may `hold_out`, only eval images measure a class.
    Unless it `holds_back`, the release gate only reports."""

    def __init__(
        self,
        home: Home,
        settings: Settings,
        cache: EmbeddingCache | None = None,
        hold_out: bool = True,
        holds_back: bool = True,
    ) -> None:
        self._home = home
        state = self._state
        self._settings = settings = settings.model_copy(update=state.policy)
        self._cache = cache
        self._hold_out = hold_out
        self._holds_back = holds_back and settings.release_gate
        self._served: OnnxEmbedder | None = None
        home.sweep()
        for file in state.files():
            home.blobs.verified_path(file)
        if state.encoder:
            self._embedder_for(state.encoder)
        self._on_gpu = _gpu_embedder(state, settings, cache)
        home.publish(state, recheck=True)
        prune(home, settings)

    @property
    def _state(self) -> State:
        state = self._home.state()
        assert state
        return state

    def run(self, readers: Sequence[Reader], drain: bool) -> Iterator[Update]:
        home = self._home
        collector = Collector(home, readers, self._settings, self._state.preprocessing)
        if not drain:
            collector.close_orphans()
        while True:
            for answer in obey(home):
                log.info("%s", answer)
                # If the order could not be published, this raises the fault.
                home.publish(self._state)
                prune(home, self._settings)
            if batch := collector.next_batch(drain, self._state.classes_needed):
                update = self._attempt(batch)
                home.faults.clear("storage", "damage")
                home.note_success()
                if update:
                    yield update
            elif drain and not home.has_orders():
                return

    def _attempt(self, batch: ClosedBatch) -> Update | None:
        marks, most = self._job(batch).attempts, self._settings.max_attempts
        try:
            with counting_attempts(marks, most, "learning", "lower the batch_size setting"):
                return self.update(batch)
        except MACHINE_FAULTS:
            raise
        except Exception as error:  # One batch, whatever is wrong with it, must not stop the rest.
            log.debug("Batch %s failed", batch.name, exc_info=True)
            reason = describe_failure(error)
        self._home.set_aside(batch.id, reason)
        log.error("Batch %s is set aside, and the last model stays. %s", batch.name, reason)
        return None

    def _job(self, batch: ClosedBatch) -> Job:
        version = self._home.next_version(self._state)
        return Job(batch.name, version, self._settings, batch.scratch, self._home.losses_folder)

    def update(self, batch: ClosedBatch) -> Update | None:
        """None if the batch gives no new model."""
        watch = Stopwatch()
        home, before = self._home, self._state
        if not (batch.train or batch.eval):
            log.info("Batch %s has no new images.", batch.name)
            home.commit(before, batch.id)
            return None
        job = self._job(batch)
        version = job.version
        classes = _with_batch(before.classes, batch, version)
        tensors = load(home.blobs.read(before.learner)) if before.learner else {}
        method = find_method(before.learning.method).create(before.learning, tensors)
        probes = ProbeSet(home.blobs, before.probes)

        encoder, gate = before.encoder, Gate(home.blobs, before, batch, self._settings.harm_budget)
        if batch.train:
            embeddings = self._embed(method, encoder, batch, probes) if method.frozen else None
            if encoder:
                gate.ask_served_model(self._embedder_for(encoder), embeddings)
            encoder = self._learn(method, batch, embeddings, classes, job) or encoder
        watch.lap("learn")
        assert encoder
        embedder = self._embedder_for(encoder)
        self._keep_eval_images(method, batch, probes, embedder)
        watch.lap("evaluate")
        state = before.model_copy(update={"encoder": encoder, "probes": probes.probes})
        if not classes:
            log.info("Batch %s has only eval images. They wait for their classes.", batch.name)
            home.commit(state, batch.id)
            return None

        head_file = home.blobs.add(method.export_head())
        head = OnnxHead(home.blobs.read(head_file))
        watch.lap("export")

        measurement = measure(method, head, classes, probes, embedder)
        classes = with_new_scores(classes, measurement.scores)
        metrics, means = with_incremental_average(summarise(classes), before.accuracy_over_updates)
        watch.lap("evaluate")

        manifest = Manifest(
            home_id=home.id,
            version=version,
            parent=before.release.manifest.version if before.release else 0,
            created_at=datetime.now(timezone.utc),
            method=before.learning.method,
            labels=[known.name for known in classes],
            preprocessing=before.preprocessing,
            encoder=encoder,
            head=head_file,
            thresholds=measurement.thresholds(),
            metrics=metrics,
            positions=batch.positions,
        )
        samples = (batch.train or batch.eval).pixels[:CHECKED_IMAGES]
        model = Model(manifest, embedder.encoder, head)
        check_export(model, method, samples, self._settings.threads)
        watch.lap("check")

        state = state.model_copy(
            update={
                "learner": home.blobs.add(save(dict(method.tensors()))),
                "classes": classes,
                "accuracy_over_updates": means,
                "manifest": manifest.model_dump_json(),
            }
        )
        watch.lap("commit")
        findings = gate.judge(method, head, classes, embedder)
        watch.lap("gate")
        update = Update(
            **metrics.model_dump(),
            version=version,
            created_at=manifest.created_at,
            batch=batch.name,
            images=len(batch.train),
            eval_images=len(batch.eval),
            new_classes=len(classes) - len(before.classes),
            classes=len(classes),
            seconds=watch.seconds,
            step_seconds=watch.laps,
            findings=findings,
        )
        if self._holds_back and any(finding.holds for finding in findings):
            home.hold(Candidate(batch=batch.id, state=state, update=update))
            log.error("%s", why_held(update))
            return None
        if not home.commit(state, batch.id, update):
            return None
        watch.lap("commit")
        home.publish(state)
        prune(home, self._settings)
        watch.lap("publish")
        home.amend(update := update.model_copy(update={"step_seconds": watch.laps}))
        return update

    def _embed(
        self, method: Method, encoder: Encoder | None, batch: ClosedBatch, probes: ProbeSet
    ) -> RowView:
        assert encoder
        embedder = self._on_gpu or self._embedder_for(encoder)
        embeddings = embedder.to_file(batch.train, batch.scratch, f"Learning {batch.name}")
        if self._hold_out and isinstance(method, Subtractive):
            probes.add_held_out(batch.train, embeddings)
        return embeddings

    def _learn(
        self,
        method: Method,
        batch: ClosedBatch,
        embeddings: RowView | None,
        classes: Sequence[KnownClass],
        job: Job,
    ) -> Encoder | None:
        """Returns the encoder, if the method has moved it."""
        images = batch.train
        indices = {known.name: index for index, known in enumerate(classes)}
        targets = np.array([indices[label] for label in images.labels], np.int64)
        moved = method.learn(Batch(list(indices), targets, images.pixels, embeddings, job))
        if moved is None:
            return None
        # Only a method that trains a network pays for importing torch.
        from onceseen_trainer.encoders.export import export_float

        height, width, _ = images.pixels.row_shape
        file = self._home.blobs.add(export_float(moved, height, width))
        learning = self._state.learning
        return Encoder(
            name=shown_name(learning.backbone or learning.encoder),
            identity=file.sha256,
            variants=[EncoderVariant(precision="float32", file=file)],
        )

    def _embedder_for(self, encoder: Encoder) -> OnnxEmbedder:
        file, threads = encoder.cpu_file, self._settings.threads
        if self._served is None or self._served.name != file.sha256:
            self._served = OnnxEmbedder(self._home.blobs, file, threads, self._cache)
        return self._served

    def _keep_eval_images(
        self, method: Method, batch: ClosedBatch, probes: ProbeSet, embedder: Embedder
    ) -> None:
        cap = self._state.learning.probe_images
        images, embeddings = probes.contenders(batch.eval, cap), None
        if method.frozen:
            probes.replace_pixels(embedder)
            embeddings = embedder.to_file(images, batch.scratch, f"Measuring {batch.name}")
        probes.add_eval(images, embeddings, cap)


def _gpu_embedder(
    state: State, settings: Settings, cache: EmbeddingCache | None
) -> Embedder | None:
    if find_method(state.learning.method).trains_network or not uses_gpu(settings.device):
        return None
    from onceseen_trainer.encoders.on_gpu import TorchEmbedder
    from onceseen_trainer.training.machine import Machine

    try:
        return TorchEmbedder(state, Machine.of(settings), cache)
    except OnceseenError as error:
        if settings.device == "cuda":
            raise
        log.warning("Embedding on the CPU, with the home's own copy of the encoder. %s", error)
        return None


def _with_batch(
    classes: Sequence[KnownClass], batch: ClosedBatch, version: int
) -> list[KnownClass]:
    added = Counter(batch.train.labels)
    grown = [
        known.model_copy(update={"images": known.images + added.pop(known.name, 0)})
        for known in classes
    ]
    return grown + [
        KnownClass(name=name, images=images, first_version=version, first_batch=batch.name)
        for name, images in added.items()
    ]
