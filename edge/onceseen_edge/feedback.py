"""Hearing what an answer should have been. It is counted, and a correction is sent to teach."""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

from PIL import Image
from prometheus_client import Counter
from pydantic import BaseModel, Field, StrictInt

from onceseen_edge.outbox import Allowance, Outbox
from onceseen_edge.served import Served
from onceseen_protocol.bodies import Refusal
from onceseen_protocol.boxes import Box
from onceseen_protocol.errors import BadRecordError
from onceseen_protocol.images import Pixels, fit_within
from onceseen_protocol.images.encoding import as_jpeg
from onceseen_protocol.models.flaws import FlawPrediction
from onceseen_protocol.models.objects import FoundObject, ScenePrediction
from onceseen_protocol.models.runtime import TOP_CLASSES, Model, Prediction
from onceseen_protocol.parallel import in_background
from onceseen_protocol.progress import log
from onceseen_protocol.records import LabelledImage
from onceseen_protocol.settings import Settings
from onceseen_protocol.streams import open_writer, parse_location
from onceseen_protocol.text import clean_label, counted, plain_name
from onceseen_protocol.trainer_client import is_trainer

MOST_FRAME_BYTES = 100_000_000
_MOST_ANSWERS = 20_000
_UNLIKELY_REMEMBERED = 100
# As the stream, it has feedback counted and nothing taught.
NOWHERE = "none"


class Given(BaseModel):
    id: str = Field(description="The prediction's.", max_length=100)
    label: str | StrictInt = Field(description="The true class: its name, an alias or its id.")
    object: int = Field(default=0, ge=0, description="For objects, its place in `objects`.")


class Receipt(BaseModel):
    id: str
    label: str
    right: bool
    teaches: bool = Field(description="Whether the picture is on its way to the trainer.")
    message: str


@dataclass
class _Held:
    served: Served
    model: Model
    prediction: Prediction
    camera: str
    image: bytes | Pixels | None
    at: float = field(default_factory=time.monotonic)
    receipts: dict[int, Receipt] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return 0 if self.image is None else memoryview(self.image).nbytes  # type: ignore[arg-type]


class Feedback:
    def __init__(
        self, stream: str, models: Iterable[str], settings: Settings, outcomes: Counter
    ) -> None:
        self._settings, self._outcomes = settings, outcomes
        self._held: OrderedDict[str, _Held] = OrderedDict()
        # Those that still have their frame, which takes far more room than the answer.
        self._framed: OrderedDict[str, _Held] = OrderedDict()
        self._bytes, self._changing = 0, threading.Lock()
        self._allowance = Allowance(settings.corrections_per_minute)
        self._unlikely: deque[tuple[str, str, str]] = deque(maxlen=_UNLIKELY_REMEMBERED)
        self._teaches = stream.lower() != NOWHERE
        if not is_trainer(stream):
            parse_location(stream)
        limits = settings.capture_buffer, settings.unknowns_hours * 3600
        new = partial(Outbox, "feedback", partial(open_writer, stream, settings), outcomes, *limits)
        # A trainer may refuse one model's, and that must not hold up the others'.
        shared = None if is_trainer(stream) else new()
        self._outboxes = {name: new() if shared is None else shared for name in models}

    @contextmanager
    def running(self) -> Iterator[None]:
        held = "frames and answers" if self._teaches else "answers"
        log.info("Taking feedback, and holding %s for %g s", held, self._settings.feedback_seconds)
        with ExitStack() as stack:
            for outbox in set(self._outboxes.values()) if self._teaches else ():
                stack.enter_context(outbox.running())
            stack.enter_context(in_background(self._keep_expiring, patience=1))
            yield

    def hold(
        self,
        served: Served,
        model: Model,
        prediction: Prediction,
        camera: str,
        image: bytes | Pixels,
    ) -> None:
        served.live.expect(model.manifest, prediction.label, camera)
        held = _Held(served, model, prediction, camera, image if self._teaches else None)
        with self._changing:
            if self._held.setdefault(prediction.id, held) is held:
                self._framed[prediction.id] = held
                self._bytes += held.size
        self._expire()

    def model_of(self, given: Given) -> str:
        return self._find(given).served.name

    def take(self, given: Given) -> Receipt:
        held = self._find(given)
        thing, label = _meant(held.prediction, given.object), _label(held, given)
        is_right, image = _is_right(thing, label, held.model), held.image
        with self._changing:
            if earlier := held.receipts.get(given.object):
                if earlier.label != label:
                    raise Refusal(f"that answer has had its feedback, as '{earlier.label}'", 409)
                return earlier
            why_not = self._why_not(held, thing, label)
            message = why_not or "It is sent to the trainer."
            receipt = held.receipts[given.object] = Receipt(
                id=given.id, label=label, right=is_right, teaches=not why_not, message=message
            )
        held.served.live.count(held.model.manifest, label, held.camera, is_right)
        if image is not None and not why_not:
            file = image if isinstance(image, bytes) else as_jpeg(Image.fromarray(image))
            example = LabelledImage(
                fit_within(file, self._settings.max_record_bytes),
                label,
                boxes=(Box(label, thing.box),) if isinstance(thing, FoundObject) else None,
                feedback_on=held.camera,
            )
            record = example.to_record().with_header("model", held.served.trainers_name)
            self._outboxes[held.served.name].put(lambda _: record)
        return receipt

    def _why_not(self, held: _Held, thing: Prediction | FoundObject, label: str) -> str | None:
        if thing.label == label and not thing.unknown:
            return "The answer was right, so there is nothing to learn."
        if not self._teaches:
            return "This node only counts feedback."
        if (
            _is_unlikely(held, label)
            and (mistake := (held.served.name, thing.label, label)) not in self._unlikely
        ):
            self._unlikely.append(mistake)
            self._outcomes.labels("unlikely").inc()
            return "It looks nothing like that. If the same correction comes again, it teaches."
        if held.image is None:
            self._outcomes.labels("dropped").inc()
            return "The frame has made room for newer ones."
        if not self._allowance.has_room():
            self._outcomes.labels("over_rate").inc()
            return "This node has sent all the corrections that it may for now."
        self._allowance.spend()
        return None

    def _find(self, given: Given) -> _Held:
        self._expire()
        if held := self._held.get(given.id):
            return held
        raise Refusal(
            "that id has expired, or is not this node's. Give feedback to the node that answered, "
            f"within {self._settings.feedback_seconds:g} seconds",
            410,
        )

    def _keep_expiring(self, stop: threading.Event) -> None:
        while not stop.wait(1):
            self._expire()
            for outbox in self._outboxes.values():
                outbox.expire()

    def _expire(self) -> None:
        since = time.monotonic() - self._settings.feedback_seconds

        def is_due(held: OrderedDict[str, _Held]) -> bool:
            return bool(held) and (
                len(held) > _MOST_ANSWERS or next(iter(held.values())).at < since
            )

        with self._changing:
            while self._bytes > MOST_FRAME_BYTES or is_due(self._framed):
                _, oldest = self._framed.popitem(last=False)
                self._bytes, oldest.image = self._bytes - oldest.size, None
            while is_due(self._held):
                self._held.popitem(last=False)


def _meant(prediction: Prediction, place: int) -> Prediction | FoundObject:
    things = prediction.objects if isinstance(prediction, ScenePrediction) else [prediction]
    if place >= len(things):
        raise Refusal(f"that answer has {counted(len(things), 'object')}, and the first is 0")
    return things[place]


def _label(held: _Held, given: Given) -> str:
    """One that the model does not have is a new class."""
    text, labels = str(given.label), held.model.manifest.labels
    alike = (label for label in labels if label.casefold() == plain_name(text).casefold())
    try:
        return held.model.label_for(text) or next(alike, None) or clean_label(text)
    except BadRecordError as error:
        raise Refusal(str(error)) from None


def _is_unlikely(held: _Held, label: str) -> bool:
    """On the tuning photos, the true class was among the first five for 98% of the wrong answers. A
    slip of the finger seldom is, and seldom comes twice, while new packaging keeps coming."""
    manifest, near = held.model.manifest, held.prediction.top[:TOP_CLASSES]
    is_known = (
        manifest.task == "classes" and label in manifest.labels and not held.prediction.unknown
    )
    return is_known and all(each.label != label for each in near)


def _is_right(thing: Prediction | FoundObject, label: str, model: Model) -> bool:
    """As `evaluate` counts it."""
    if isinstance(thing, FlawPrediction):
        return thing.flawed == (label != model.manifest.good)
    return thing.label == label
