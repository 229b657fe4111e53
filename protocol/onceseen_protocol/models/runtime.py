"""Running exported files. The trainer measures and checks with this code, and the edge serves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from onceseen_protocol.boxes import Edges
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images import Pixels
from onceseen_protocol.images.drawing import with_boxes
from onceseen_protocol.images.memory import give_back_freed_memory
from onceseen_protocol.images.views import View, views_of
from onceseen_protocol.models.manifest import Manifest
from onceseen_protocol.models.providers import CPU, open_session
from onceseen_protocol.text import printable

Floats = NDArray[np.floating[Any]]

TOP_CLASSES = 5


@dataclass(frozen=True)
class Candidate:
    label: str
    confidence: float


@dataclass(frozen=True)
class Prediction:
    """`label` is the best known class even when the image looks like none of them."""

    label: str
    confidence: float
    unknown: bool
    top: list[Candidate]
    version: int
    # Of the class that `label` names. The id survives a rename.
    class_id: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)

    def doubts(self, doubt_below: float) -> list[Edges | None]:
        """The parts of the image that a person should look at. None is all of it."""
        return [None] if self.unknown or self.confidence < doubt_below else []

    def captions(self) -> list[tuple[str | None, str, Edges]]:
        """What to draw: the class if it is known, some words, and a box."""
        return [caption(self.label, self.confidence, self.unknown, (0, 0, 1, 1))]

    def drawn_on(self, image: Image.Image) -> Image.Image:
        return with_boxes(image, self.captions())


def caption(
    label: str, confidence: float, unknown: bool, box: Edges
) -> tuple[str | None, str, Edges]:
    return (
        (None, "unknown", box) if unknown else (label, f"{printable(label)} {confidence:.0%}", box)
    )


class OnnxEncoder:
    def __init__(
        self,
        path: Path,
        threads: int,
        provider: str = CPU,
        tuning: Mapping[str, object] = {},
        *,
        is_large: bool = False,
    ) -> None:
        """For a large input, holding on to memory between runs would cost 100 MB."""
        refuse_external_data(path.read_bytes())
        self._session = self._when_busy = open_session(
            str(path), threads, provider, tuning, not is_large
        )
        # All cores on one image answer soonest, and one core for each image answers the most.
        # Both give the same bits.
        if threads > 1 and provider == CPU:
            self._when_busy = open_session(str(path), 1, holds_memory=not is_large)
        # Loading frees tens of megabytes.
        give_back_freed_memory()
        self._most_to_share = threads // 2
        # A list, because its append and pop need no lock.
        self._running: list[None] = []

    @property
    def provider(self) -> str:
        return str(self._session.get_providers()[0])

    def embed(self, pixels: Pixels, in_hand: int = 1) -> Floats:
        """One image per run: int8 scales span a batch, so its images would affect each other.
        `in_hand` counts the caller's images, those that have not got here yet included."""
        self._running.append(None)
        try:
            is_busy = max(len(self._running), in_hand) > self._most_to_share
            session = self._when_busy if is_busy else self._session
            embeddings: Floats = session.run(["embedding"], {"pixels": pixels[None]})[0]
        finally:
            self._running.pop()
        return embeddings.reshape(-1)


class OnnxHead:
    def __init__(self, data: bytes) -> None:
        refuse_external_data(data)
        self._session = open_session(data, threads=1)

    @property
    def embedding_size(self) -> int:
        return int(self._session.get_inputs()[0].shape[1])

    def run(self, embeddings: Floats) -> tuple[Floats, Floats]:
        """Class scores as logits, and one familiarity per image."""
        scores, familiarity = self._session.run(
            ["scores", "familiarity"], {"embedding": embeddings}
        )
        return scores, familiarity


@dataclass(frozen=True)
class Model:
    manifest: Manifest
    encoder: OnnxEncoder
    head: OnnxHead

    def predict(self, image: bytes) -> Prediction:
        views = views_of(image, self.manifest.preprocessing)
        return self.answer(views, [self.encoder.embed(view.pixels) for view in views])

    def answer(self, views: Sequence[View], embeddings: Sequence[Floats]) -> Prediction:
        return self.judge(embeddings[0])

    def judge(self, embedding: Floats) -> Prediction:
        """Of one thing."""
        scores, familiarity = self.head.run(embedding[None])
        return self._named(scores[0], float(familiarity[0]))

    def _named(self, scores: Floats, familiarity: float) -> Prediction:
        labels = self.manifest.labels
        if scores.shape != (len(labels),) or not np.isfinite(scores).all():
            raise OnceseenError("the model does not give one finite score for each of its labels")
        confidences = softmax(scores)
        top = [
            Candidate(labels[index], round(float(confidences[index]), 4))
            for index in _highest(scores)
        ]
        return self._with_facts(top, familiarity < self.manifest.thresholds.least_familiarity)

    def _with_facts(self, top: list[Candidate], unknown: bool) -> Prediction:
        best, facts = top[0], self.manifest.classes.get(top[0].label)
        about = (facts.id, dict(facts.metadata)) if facts else (None, {})
        return Prediction(best.label, best.confidence, unknown, top, self.manifest.version, *about)


def _highest(scores: Floats) -> NDArray[np.intp]:
    """Ties go to the earlier class. Sorting thousands of scores would take a millisecond."""
    least = (
        np.partition(scores, -TOP_CLASSES)[-TOP_CLASSES] if len(scores) > TOP_CLASSES else -np.inf
    )
    contenders = np.flatnonzero(scores >= least)
    return contenders[np.argsort(-scores[contenders], kind="stable")][:TOP_CLASSES]


def softmax(scores: Floats) -> Floats:
    weights = np.exp(scores - scores.max())
    shares: Floats = weights / weights.sum()
    return shares


def refuse_external_data(model: bytes) -> None:
    """A tensor can name any file to read its values from, under the key "location". However the
    key's length is encoded, its last byte is 8 or 0."""
    if b"\x08location" in model or b"\x00location" in model:
        raise OnceseenError("The model refers to external data, and must be one whole file")
