"""The record format: an image with headers, or a control record with a JSON value."""

from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from onceseen_protocol.boxes import Box, boxes_as_json, parse_boxes
from onceseen_protocol.errors import BadRecordError, first_problem
from onceseen_protocol.text import MAX_NAME_LENGTH, clean_name, plain_name

Split = Literal["train", "eval"]

SCHEMA_VERSION = 1
_BOOLEAN = TypeAdapter(bool)
SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "eval": "eval",
    "evaluation": "eval",
    "test": "eval",
    "testing": "eval",
    "val": "eval",
    "valid": "eval",
    "validation": "eval",
}


@dataclass(frozen=True)
class Record:
    """What every stream carries, exactly as Kafka does."""

    value: bytes
    headers: tuple[tuple[str, bytes], ...] = ()
    key: bytes | None = None

    def header(self, name: str) -> str | None:
        values = {value for key, value in self.headers if key.strip().lower() == name and value}
        if len(values) > 1:
            raise BadRecordError(f"the {name} header is given twice, with different values")
        try:
            return values.pop().decode() if values else None
        except UnicodeDecodeError:
            raise BadRecordError(f"the {name} header is not UTF-8 text") from None

    def batch_name(self) -> str | None:
        name = self.header("batch")
        return clean_name(name, "batch name") if name else None

    def with_header(self, name: str, text: str | None) -> "Record":
        more = ((name, text.encode(errors="replace")),) if text else ()
        return replace(self, headers=self.headers + more)

    def feedback_camera(self) -> str | None:
        """None unless it is feedback."""
        if (self.header("feedback") or "").strip().lower() != "true":
            return None
        return plain_name(self.header("camera") or "")[:MAX_NAME_LENGTH] or "unknown"


@dataclass(frozen=True)
class LabelledImage:
    data: bytes
    # Empty if it has only boxes.
    label: str
    split: Split = "train"
    batch: str | None = None
    source: str | None = None
    # The video that it is a frame of. Its other frames are too like it to measure it.
    video: str | None = None
    # Whether this label replaces the one that the image was learned under.
    correct: bool = False
    # With none in it, the image shows only background.
    boxes: tuple[Box, ...] | None = None
    # Why some of its record's boxes were left out.
    skipped_boxes: tuple[str, ...] = ()
    # Why none could be read. A home that needs only the label takes the image all the same.
    bad_boxes: str | None = None
    # For feedback, the camera whose answer it corrects.
    feedback_on: str | None = None

    @property
    def can_measure(self) -> bool:
        """Feedback is no fair sample, since it is what the model got wrong."""
        return not (self.video or self.feedback_on)

    def to_record(self) -> Record:
        fields = {
            "label": self.label,
            "split": self.split,
            "batch": self.batch,
            "source": self.source and self.source[-MAX_NAME_LENGTH:],
            "video": self.video and self.video[-MAX_NAME_LENGTH:],
            "correct": "true" * self.correct,
            "boxes": None if self.boxes is None else boxes_as_json(self.boxes),
            "feedback": self.feedback_on and "true",
            "camera": self.feedback_on,
        }
        headers = tuple((k, text.encode(errors="replace")) for k, text in fields.items() if text)
        return Record(self.data, headers, self.batch.encode() if self.batch else None)


class _Control(BaseModel):
    schema_version: int = Field(ge=1)


class Seal(_Control):
    """Closes a batch. With a count, it waits for that many of the batch's records."""

    batch: str
    count: int | None = Field(default=None, ge=0, lt=2**63)

    def to_record(self) -> Record:
        return Record(self.model_dump_json().encode(), (("type", b"seal"),), self.batch.encode())


def parse_record(record: Record) -> LabelledImage | Seal:
    if kind := record.header("type"):
        return _parse_control(kind, record.value)
    label, source = record.header("label"), record.header("source")
    if label is None and record.header("boxes") is None:
        raise BadRecordError("the record has no label header")
    image = LabelledImage(
        record.value,
        "" if label is None else clean_name(label),
        parse_split(record.header("split") or "train"),
        record.batch_name(),
        source and source[-MAX_NAME_LENGTH:],
        record.header("video"),
        _is_true(record.header("correct") or "false"),
        feedback_on=record.feedback_camera(),
    )
    try:
        text = record.header("boxes")
        boxes, skipped = (None, ()) if text is None else parse_boxes(text)
    except BadRecordError as error:
        if label is None:
            raise
        return replace(image, bad_boxes=str(error))
    return replace(image, boxes=boxes, skipped_boxes=skipped)


def _is_true(text: str) -> bool:
    try:
        return _BOOLEAN.validate_python(text.strip())
    except ValidationError:
        raise BadRecordError(f"correct is '{text[:40]}', and must be true or false") from None


def parse_split(name: str) -> Split:
    try:
        return SPLIT_NAMES[name.strip().lower()]
    except KeyError:
        raise BadRecordError(f"the split is '{name[:40]}', and must be train or eval") from None


def _parse_control(kind: str, value: bytes) -> Seal:
    if kind.strip().lower() != "seal":
        raise BadRecordError(f"unknown record type '{kind[:40]}' (an image has no type header)")
    try:
        text = value.decode("utf-8-sig")
        version = _Control.model_validate_json(text).schema_version
        if version > SCHEMA_VERSION:
            raise BadRecordError(f"the seal has schema version {version}; upgrade the trainer")
        seal = Seal.model_validate_json(text)
    except UnicodeDecodeError:
        raise BadRecordError("the seal is not UTF-8 text") from None
    except ValidationError as error:
        raise BadRecordError(f"the seal is malformed ({first_problem(error)})") from error
    return seal.model_copy(update={"batch": clean_name(seal.batch, "batch name")})
