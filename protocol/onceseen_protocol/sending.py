"""Publishing labelled images as sealed batches."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from onceseen_protocol.boxes import Box
from onceseen_protocol.datasets import DataSet
from onceseen_protocol.datasets.photos import Example
from onceseen_protocol.datasets.skipped import Skipped, by_reason, log_skipped
from onceseen_protocol.errors import BadImageError, OnceseenError
from onceseen_protocol.images import fit_within
from onceseen_protocol.parallel import map_in_threads
from onceseen_protocol.progress import log, track
from onceseen_protocol.records import LabelledImage, Record, Seal, Split
from onceseen_protocol.settings import Settings
from onceseen_protocol.streams.interface import Writer
from onceseen_protocol.text import counted, natural_key


@dataclass(frozen=True, slots=True)
class Outgoing:
    read: Callable[[], bytes]
    label: str
    split: Split
    source: str
    video: str | None = None
    correct: bool = False
    boxes: tuple[Box, ...] | None = None

    @property
    def labels(self) -> list[str]:
        return [self.label] if self.label else [box.label for box in self.boxes or ()]

    @property
    def short_source(self) -> str:
        """The folders further up may hold a person's name, so they stay out of the stream."""
        return "/".join(Path(self.source).parts[-2:])


@dataclass
class SendReport:
    images: int = 0
    shrunk: int = 0
    batches: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def in_batches(
    data: DataSet, classes_per_batch: int | None, correct: bool = False
) -> list[list[Outgoing]]:
    if classes_per_batch is not None and classes_per_batch < 1:
        raise OnceseenError("--classes-per-batch must be 1 or more.")
    labels = sorted({label for each in data.examples for label in each.labels}, key=natural_key)
    # A flaw means nothing without them.
    labels.sort(key=lambda label: label != data.good)
    size = classes_per_batch or len(labels)
    groups = [labels[start : start + size] for start in range(0, len(labels), size or 1)]
    return in_groups(data, data.examples, groups or [[]], correct)


def in_groups(
    data: DataSet, examples: Iterable[Example], groups: Sequence[Sequence[str]], correct: bool
) -> list[list[Outgoing]]:
    """A batch for each group of classes. A scene goes into each batch that it has a box for, with
    those boxes alone, or else into the first."""
    batch_of = {label: number for number, group in enumerate(groups) for label in group}
    places = {label: place for place, label in enumerate(batch_of)}
    batches: list[list[Outgoing]] = [[] for _ in groups]
    for each in sorted(examples, key=lambda each: places.get(each.label, -1)):
        video = None if each.frame is None else Path(each.photo.path).name
        about = partial(data.read, each), each.label, each.split, data.source(each), video, correct
        for number in {batch_of[label] for label in each.labels} or {0}:
            own = (box for box in each.photo.boxes if batch_of[box.label] == number)
            marks = each.photo.boxes if each.photo.label else ()
            batches[number].append(Outgoing(*about, (marks or None) if each.label else tuple(own)))
    return batches


def send_batches(
    writer: Writer,
    batches: Iterable[Sequence[Outgoing]],
    settings: Settings,
    has_pixel_range: bool = False,
) -> SendReport:
    report = SendReport()
    for images in batches:
        records = _records(images, settings, has_pixel_range, report)
        writer.write(record.with_header("model", settings.model) for record in records)
    if not report.images:
        reasons = "; ".join(by_reason(report.skipped)[:3])
        raise OnceseenError(f"Nothing was sent, because no image could be read. {reasons}.")
    return report


def _records(
    images: Sequence[Outgoing], settings: Settings, has_pixel_range: bool, report: SendReport
) -> Iterator[Record]:
    def prepare(image: Outgoing) -> tuple[Outgoing, bytes | BadImageError, bool]:
        try:
            original = image.read()
            data = fit_within(original, settings.max_record_bytes, not has_pixel_range)
        except BadImageError as error:
            return image, error, False
        return image, data, data is not original

    name = _batch_name(images)
    count = 0
    labels: dict[str, None] = {}
    prepared = map_in_threads(prepare, images, settings.threads)
    for image, data, shrunk in track(prepared, f"Sending {name}", len(images)):
        if isinstance(data, BadImageError):
            report.skipped.append(Skipped(image.source, str(data)))
            log_skipped(report.skipped[-1:])
            continue
        count += 1
        report.shrunk += shrunk
        labels |= dict.fromkeys(image.labels)
        about = image.short_source, image.video, image.correct, image.boxes
        yield LabelledImage(data, image.label, image.split, name, *about).to_record()
    if count:
        yield Seal(schema_version=1, batch=name, count=count).to_record()
        report.images += count
        report.batches.append(name)
        report.classes += [label for label in labels if label not in report.classes]
        log.info("Sent %s: %s of %s", name, counted(count, "image"), counted(len(labels), "class"))


def _batch_name(images: Sequence[Outgoing]) -> str:
    """The same for the same files, so that a repeated send completes an interrupted one."""
    labels = [label for image in images for label in image.labels] or ["background"]
    ends = dict.fromkeys([labels[0], labels[-1]])
    contents = ascii([(each.boxes or each.label, each.split, each.short_source) for each in images])
    # Short enough for a table 80 columns wide.
    span = "..".join(label[: 12 // len(ends)].rstrip(" -") for label in ends)
    return f"{span}-{hashlib.sha256(contents.encode()).hexdigest()[:6]}"
