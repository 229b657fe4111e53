"""The one loop: collect, learn, export, evaluate, check, commit, publish."""

import time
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
from onceseen_trainer.evaluation.measuring import measure
from onceseen_trainer.evaluation.probes import ProbeSet
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.state import KnownClass, State, Update
from onceseen_trainer.intake.collector import Collector
from onceseen_trainer.intake.spool import ClosedBatch
from onceseen_trainer.methods import find_method
from onceseen_trainer.methods.interface import Batch, Job, Method, Subtractive


class Loop:
    """Needs the home's lock. Unless it may `hold_out`, only eval images measure a class."""

    def __init__(
        self,
        home: Home,
        state: State,
        settings: Settings,
        cache: EmbeddingCache | None = None,
        hold_out: bool = True,
    ) -> None:
        self._home = home
        self._state = state
        self._settings = settings
        self._cache = cache
        self._hold_out = hold_out
        self._served: OnnxEmbedder | None = None
        if state.encoder:
            self._embedder_for(state.encoder)
        self._on_gpu = _gpu_embedder(state, settings, cache)
        home.sweep(state)
        home.publish(state, recheck=True)

    def run(self, readers: Sequence[Reader], drain: bool) -> Iterator[Update]:
        collector = Collector(self._home, readers, self._settings, self._state.preprocessing)
        while batch := collector.next_batch(drain, self._state.classes_needed):
            if update := self.update(batch):
                yield update

    def update(self, batch: ClosedBatch) -> Update | None:
        """None if the batch gives no new model."""
        started = time.monotonic()
        home, before = self._home, self._state
        if not (batch.train or batch.eval):
            log.info("Batch %s has no new images.", batch.name)
            home.commit(before, batch.id)
            return None
        version = home.next_version(before)
        classes = _with_batch(before.classes, batch, version)
        tensors = load(home.blobs.read(before.learner)) if before.learner else {}
        method = find_method(before.learning.method).create(before.learning, tensors)
        probes = ProbeSet(home.blobs, before.probes)

        encoder = before.encoder
        if batch.train:
            job = Job(batch.name, version, self._settings, batch.scratch, home.losses_folder)
            encoder = self._learn(method, batch, classes, probes, job) or encoder
        assert encoder
        embedder = self._embedder_for(encoder)
        self._keep_eval_images(method, batch, probes, embedder)
        state = before.model_copy(update={"encoder": encoder, "probes": probes.probes})
        if not classes:
            log.info("Batch %s has only eval images. They wait for their classes.", batch.name)
            home.commit(state, batch.id)
            self._state = state
            return None

        head_file = home.blobs.add(method.export_head())
        head = OnnxHead(home.blobs.read(head_file))

        measurement = measure(method, head, classes, probes, embedder)
        classes = with_new_scores(classes, measurement.scores)
        metrics, means = with_incremental_average(summarise(classes), before.accuracy_over_updates)

        manifest = Manifest(
            home_id=home.id,
            version=version,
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

        state = state.model_copy(
            update={
                "learner": home.blobs.add(save(dict(method.tensors()))),
                "classes": classes,
                "accuracy_over_updates": means,
                "manifest": manifest.model_dump_json(),
            }
        )
        update = Update(
            **metrics.model_dump(),
            version=version,
            created_at=manifest.created_at,
            batch=batch.name,
            images=len(batch.train),
            eval_images=len(batch.eval),
            new_classes=len(classes) - len(before.classes),
            classes=len(classes),
            seconds=round(time.monotonic() - started, 3),
        )
        home.commit(state, batch.id, update)
        self._state = state

        home.publish(state)
        return update

    def _learn(
        self,
        method: Method,
        batch: ClosedBatch,
        classes: Sequence[KnownClass],
        probes: ProbeSet,
        job: Job,
    ) -> Encoder | None:
        """Returns the encoder, if the method has moved it."""
        images, embeddings = batch.train, None
        if method.frozen:
            assert self._state.encoder
            embedder = self._on_gpu or self._embedder_for(self._state.encoder)
            embeddings = embedder.to_file(images, batch.scratch, f"Learning {batch.name}")
            if self._hold_out and isinstance(method, Subtractive):
                probes.add_held_out(images, embeddings)
        indices = {known.name: index for index, known in enumerate(classes)}
        targets = np.array([indices[label] for label in images.labels], np.int64)
        moved = method.learn(Batch(list(indices), targets, images.pixels, embeddings, job))
        if moved is None:
            return None
        # Only a method that trains a network pays for importing torch.
        from onceseen_trainer.encoders.export import export_float

        height, width, _ = images.pixels.row_shape
        file = self._home.blobs.add(export_float(moved, height, width))
        return Encoder(
            name=shown_name(self._state.learning.backbone or self._state.learning.encoder),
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
