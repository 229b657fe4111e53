"""Putting labelled photos on a stream."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
from PIL import Image

from onceseen.api.arguments import Label, Location, class_name, reading, settings_from
from onceseen_protocol.boxes import parse_boxes
from onceseen_protocol.datasets import DataSet
from onceseen_protocol.datasets.skipped import Skipped, log_skipped
from onceseen_protocol.datasets.summary import log_summary
from onceseen_protocol.errors import BadRecordError, OnceseenError
from onceseen_protocol.images import ImageSource, as_bytes
from onceseen_protocol.provisional import provisional_stream
from onceseen_protocol.records import Split, parse_split
from onceseen_protocol.sending import Outgoing, SendReport, in_batches, send_batches
from onceseen_protocol.streams import open_writer
from onceseen_protocol.streams.interface import Writer
from onceseen_trainer.pipeline.settings import TrainerSettings

# Each has a `label` and a `box`.
Boxes = list[dict[str, Any]]

_PAIRS = "Give a list of pairs, such as [('photo.jpg', 'Kiwi')]."


def send(
    folder: Location,
    to: Location | None = None,
    *,
    classes_per_batch: int | None = None,
    label: Label | None = None,
    split: str | None = None,
    layout: str | None = None,
    class_level: int | None = None,
    label_column: str | None = None,
    correct: bool = False,
    **given: Any,
) -> SendReport:
    """Sends a data set to a stream, in sealed batches."""
    settings = settings_from(stream=to, **given)
    given_as = layout, class_level, label_column
    with reading(folder, label, split, *given_as, settings.task, settings.good) as data:
        return send_dataset(data, classes_per_batch, correct, settings)


def send_images(
    images: Iterable[tuple[ImageSource, Label | Boxes]],
    to: Location | None = None,
    *,
    split: str = "train",
    bgr: bool = False,
    correct: bool = False,
    **given: Any,
) -> SendReport:
    """Sends (image, label) pairs as one batch. For objects, a list of boxes takes the label's
    place. With `bgr`, arrays are in OpenCV's order."""
    settings = settings_from(stream=to, **given)
    if not isinstance(images, Iterable):
        raise OnceseenError(_PAIRS)
    batch = [_outgoing(pair, index, parse_split(split), bgr) for index, pair in enumerate(images)]
    batch = [replace(each, correct=correct) for each in batch]
    if not batch:
        raise OnceseenError("There are no images to send.")
    with _writer(settings) as writer:
        return send_batches(writer, [batch], settings, bool(settings.pixel_range))


def send_dataset(
    data: DataSet, classes_per_batch: int | None, correct: bool, settings: TrainerSettings
) -> SendReport:
    batches = in_batches(data, classes_per_batch, correct)
    with _writer(settings) as writer:
        log_summary(data)
        report = send_batches(writer, batches, settings, bool(settings.pixel_range))
    report.skipped[:0] = data.skipped
    return report


def _outgoing(
    pair: tuple[ImageSource, Label | Boxes], index: int, split: Split, bgr: bool
) -> Outgoing:
    try:
        image, label = pair
    except (TypeError, ValueError):
        raise OnceseenError(_PAIRS) from None
    source = str(image) if isinstance(image, str | PathLike) else f"image {index}"
    # A camera's loop fills the same buffer again, or closes the file, before the batch is sent.
    kept = image if isinstance(image, str | PathLike | Image.Image) else as_bytes(image, bgr)
    if not isinstance(label, list):
        return Outgoing(partial(as_bytes, kept), class_name(label), split, source)
    try:
        boxes, skipped = parse_boxes(json.dumps(label, default=lambda v: np.asarray(v).tolist()))
    except (BadRecordError, ValueError) as error:
        raise OnceseenError(f"{source}: {error}.") from None
    log_skipped([Skipped(source, reason) for reason in skipped])
    return Outgoing(partial(as_bytes, kept), "", split, source, boxes=boxes)


@contextmanager
def _writer(settings: TrainerSettings) -> Iterator[Writer]:
    if not settings.stream:
        raise OnceseenError("Name a stream with --to: kafka://host:port/topic, or a folder.")
    with (
        provisional_stream(settings.stream),
        closing(open_writer(settings.stream, settings)) as writer,
    ):
        yield writer
