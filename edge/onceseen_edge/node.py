"""A node's models, and the threads that answer with them."""

import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from prometheus_client import CollectorRegistry
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from onceseen_edge.capture import Capture
from onceseen_edge.feedback import Feedback
from onceseen_edge.metrics import counter
from onceseen_edge.served import Served
from onceseen_protocol.images import Pixels
from onceseen_protocol.images.views import views_of
from onceseen_protocol.metrics import by_model
from onceseen_protocol.models.runtime import TOP_CLASSES, Floats, Model, Prediction
from onceseen_protocol.settings import Settings
from onceseen_protocol.streams.unknowns import Unknowns


class Answer(NamedTuple):
    prediction: Prediction
    embedding: Floats


class Question(NamedTuple):
    served: Served
    # As it was when the question came, and narrowed to what was asked.
    model: Model
    # None if the caller measures its camera, and holds its frames, by itself.
    camera: str | None
    arrived: float


class Node(Collector):
    def __init__(self, served: Sequence[Served], settings: Settings) -> None:
        self.served = {each.name: each for each in served}
        # Even on one core, a large photo that is being decoded should not hold up the rest.
        self.threads = max(settings.threads, 2)
        self.pool = ThreadPoolExecutor(self.threads)
        self._in_hand: set[Future[Answer]] = set()
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        codes = 400, 404, 408, 413, 415, 503
        self.refusals = counter(
            registry,
            "refused_requests",
            "Requests for a prediction that were refused, by HTTP status. Those turned away for "
            "their token, or for too many connections, are not counted.",
            code=codes,
        )
        outcomes = "sent", "dropped", "over_rate"
        captures = counter(
            registry,
            "captures",
            "Unknown or doubtful photos, by what became of them: `sent`, `similar` to a recent "
            "one, `over_rate`, or `dropped` from the buffer.",
            outcome=[*outcomes, "similar"],
        )
        corrections = counter(
            registry,
            "corrections",
            "Corrections, by what became of them: `sent`, too `unlikely` to teach, `over_rate`, "
            "or `dropped` for lack of room.",
            outcome=[*outcomes, "unlikely"],
        )
        self.events = counter(
            registry,
            "events",
            "The events of `watch`, by whether they were `sent`, or `dropped` while the broker "
            "could not be reached.",
            outcome=outcomes[:2],
        )
        unknowns, feedback = settings.unknowns, settings.feedback
        self.capture = (
            Capture(Unknowns(unknowns, settings), settings, captures) if unknowns else None
        )
        self.feedback = Feedback(feedback, self.served, settings, corrections) if feedback else None

    def collect(self) -> Iterable[Metric]:
        first, *_ = self.served.values()
        if not first.given_name:
            return first.metrics.registry.collect()
        return by_model(
            (name, each.metrics.registry.collect()) for name, each in self.served.items()
        )

    def classify(self, question: Question, image: bytes | Pixels) -> Future[Answer]:
        """An image is a file, or RGB pixels of any size."""
        self._in_hand.add(job := self.pool.submit(self._answer, question, image))
        job.add_done_callback(self._in_hand.discard)
        return job

    def _answer(self, question: Question, image: bytes | Pixels) -> Answer:
        served, model, camera, arrived = question
        preprocessing = model.manifest.preprocessing
        views = views_of(image, preprocessing)
        embeddings = [model.encoder.embed(view.pixels, len(self._in_hand)) for view in views]
        # Feedback goes by the usual candidates, however few the request wants.
        prediction = replace(model, top=max(model.top, TOP_CLASSES)).answer(views, embeddings)
        served.metrics.count(prediction, time.perf_counter() - arrived)
        if self.capture:
            self.capture.offer(image, views, preprocessing, prediction, served.trainers_name)
        if camera:
            served.live.look_at(camera, views[len(views) // 2].pixels, prediction.unknown, False)
        if camera and self.feedback:
            self.feedback.hold(served, model, prediction, camera, image)
        return Answer(replace(prediction, top=prediction.top[: model.top]), embeddings[0])
