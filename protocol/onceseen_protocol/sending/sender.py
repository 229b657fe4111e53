"""Publishing labelled images as sealed batches."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from onceseen_protocol.errors import BadImageError, OnceseenError
from onceseen_protocol.images import ImageSource, as_bytes, fit_within
from onceseen_protocol.parallel import map_in_threads
from onceseen_protocol.progress import log, track
from onceseen_protocol.records import LabelledImage, Record, Seal, Split
from onceseen_protocol.sending.folders import Photo, Skipped
from onceseen_protocol.settings import Settings
from onceseen_protocol.streams.interface import Writer
from onceseen_protocol.text import a_few, counted, natural_key


@dataclass(frozen=True)
class Outgoing:
    image: ImageSource
    label: str
    split: Split
    source: str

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


def in_batches(photos: Iterable[Photo], classes_per_batch: int | None) -> list[list[Outgoing]]:
    if classes_per_batch is not None and classes_per_batch < 1:
        raise OnceseenError("--classes-per-batch must be 1 or more.")
    by_label: dict[str, list[Outgoing]] = defaultdict(list)
    for photo in photos:
        by_label[photo.label].append(
            Outgoing(photo.path, photo.label, photo.split, str(photo.path))
        )
    labels = sorted(by_label, key=natural_key)
    size = classes_per_batch or len(labels)
    return [
        [image for label in labels[start : start + size] for image in by_label[label]]
        for start in range(0, len(labels), size)
    ]


def send_batches(
    writer: Writer,
    batches: Iterable[Sequence[Outgoing]],
    settings: Settings,
    skipped: Sequence[Skipped] = (),
) -> SendReport:
    log_skipped(skipped)
    report = SendReport(skipped=list(skipped))
    for images in batches:
        writer.write(_records(images, settings, report))
    if not report.images:
        raise OnceseenError("Nothing was sent, because no image could be read.")
    return report


def log_skipped(skipped: Iterable[Skipped]) -> None:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for item in skipped:
        by_reason[item.reason].append(item.source)
    for reason, sources in by_reason.items():
        log.warning("Skipped %s: %s", a_few(sources), reason)


def _records(
    images: Sequence[Outgoing], settings: Settings, report: SendReport
) -> Iterator[Record]:
    def prepare(image: Outgoing) -> tuple[Outgoing, bytes | BadImageError, bool]:
        try:
            original = as_bytes(image.image)
            data = fit_within(original, settings.max_record_bytes)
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
        labels[image.label] = None
        yield LabelledImage(data, image.label, image.split, name, image.short_source).to_record()
    if count:
        yield Seal(schema_version=1, batch=name, count=count).to_record()
        report.images += count
        report.batches.append(name)
        report.classes += [label for label in labels if label not in report.classes]
        log.info("Sent %s: %s of %s", name, counted(count, "image"), counted(len(labels), "class"))


def _batch_name(images: Sequence[Outgoing]) -> str:
    """The same for the same files, so that a repeated send completes an interrupted one."""
    ends = dict.fromkeys([images[0].label, images[-1].label])
    contents = ascii([(image.label, image.split, image.short_source) for image in images])
    # Short enough for a table 80 columns wide.
    span = "..".join(label[: 12 // len(ends)].rstrip(" -") for label in ends)
    return f"{span}-{hashlib.sha256(contents.encode()).hexdigest()[:6]}"
