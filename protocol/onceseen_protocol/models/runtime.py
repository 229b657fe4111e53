"""Running exported files. The trainer measures and checks with this code, and the edge serves."""

import threading
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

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
from onceseen_protocol.text import plain_name, printable

Floats = NDArray[np.floating[Any]]

TOP_CLASSES = 5
MOST_TOP_CLASSES = 100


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
    # What `unknown` is decided on. Higher is more like what was taught.
    familiarity: float | None = field(default=None, kw_only=True)
    # For feedback. Two answers that differ in nothing else are equal.
    id: str = field(default_factory=lambda: uuid.uuid4().hex, kw_only=True, compare=False)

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
        file: Path | bytes,
        threads: int,
        provider: str = CPU,
        tuning: Mapping[str, object] = {},
        *,
        is_large: bool = False,
    ) -> None:
        """For a large input, holding on to memory between runs would cost 100 MB."""
        refuse_external_data(file if isinstance(file, bytes) else file.read_bytes())
        source = file if isinstance(file, bytes) else str(file)
        self._session = self._when_busy = open_session(
            source, threads, provider, tuning, not is_large
        )
        # All cores on one image answer soonest, and one core for each image answers the most.
        # On x86 both give the same bits. On ARM, a float32 convolution can differ in the last one.
        if threads > 1 and provider == CPU:
            self._when_busy = open_session(source, 1, holds_memory=not is_large)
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


_loaded: WeakValueDictionary[tuple[object, ...], OnnxEncoder] = WeakValueDictionary()
_loading = threading.Lock()


def shared_encoder(load: Callable[[], OnnxEncoder], *key: object) -> OnnxEncoder:
    """A process's models share one copy. The key is the file's digest, and how it is run."""
    with _loading:
        _loaded[key] = encoder = _loaded.get(key) or load()
        return encoder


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
    # What one request asks for: how many candidates, and the places of the classes to choose from.
    top: int = field(default=TOP_CLASSES, kw_only=True)
    among: tuple[int, ...] = field(default=(), kw_only=True)

    def narrowed(self, top: int | None, classes: Iterable[str] | None) -> "Model":
        """A shop may stock things that the model has not learned, so those are passed over."""
        if top is not None and not (isinstance(top, int) and 1 <= top <= MOST_TOP_CLASSES):
            raise OnceseenError(f"top must be a whole number from 1 to {MOST_TOP_CLASSES}")
        if classes is not None and self.manifest.task == "flaws":
            raise OnceseenError("a model that inspects parts takes no list of classes")
        places = {self._places.get(plain_name(name), -1) for name in classes or ()} - {-1}
        if classes is not None and not places:
            raise OnceseenError("the model knows none of the classes that were given")
        return replace(self, top=top or TOP_CLASSES, among=tuple(sorted(places)))

    def label_for(self, name: str) -> str | None:
        """Given a class's name, an alias or its id."""
        place = self._places.get(plain_name(name))
        return None if place is None else self.manifest.labels[place]

    @cached_property
    def _places(self) -> dict[str, int]:
        names = {label: place for place, label in enumerate(self.manifest.labels)}
        facts = self.manifest.classes.items()
        others = {other: names[label] for label, f in facts for other in (f.id, *f.aliases)}
        return {plain_name(name): place for name, place in (others | names).items()}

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
        if self.among:
            scores, labels = scores[list(self.among)], [labels[place] for place in self.among]
        confidences = softmax(scores)
        top = [
            Candidate(labels[index], round(float(confidences[index]), 4))
            for index in _highest(scores, self.top)
        ]
        named = self._with_facts(top, familiarity < self.manifest.thresholds.least_familiarity)
        return replace(
            named, familiarity=round(familiarity, 4) if np.isfinite(familiarity) else None
        )

    def _with_facts(self, top: list[Candidate], unknown: bool) -> Prediction:
        best, facts = top[0], self.manifest.classes.get(top[0].label)
        about = (facts.id, dict(facts.metadata)) if facts else (None, {})
        return Prediction(best.label, best.confidence, unknown, top, self.manifest.version, *about)


def _highest(scores: Floats, count: int) -> NDArray[np.intp]:
    """Ties go to the earlier class. Sorting thousands of scores would take a millisecond."""
    least = np.partition(scores, -count)[-count] if len(scores) > count else -np.inf
    contenders = np.flatnonzero(scores >= least)
    return contenders[np.argsort(-scores[contenders], kind="stable")][:count]


def softmax(scores: Floats) -> Floats:
    weights = np.exp(scores - scores.max())
    shares: Floats = weights / weights.sum()
    return shares


def refuse_external_data(model: bytes) -> None:
    """A tensor can name any file to read its values from, under the key "location". However the
    key's length is encoded, its last byte is 8 or 0."""
    if b"\x08location" in model or b"\x00location" in model:
        raise OnceseenError("The model refers to external data, and must be one whole file")
