"""Telling what a SOURCE is, checking it, and readying it for the loop."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from onceseen_protocol.datasets import Choices, open_dataset
from onceseen_protocol.datasets import DataSet as Photos
from onceseen_protocol.datasets.archives import is_archive
from onceseen_protocol.datasets.files import TEXT_SUFFIXES
from onceseen_protocol.datasets.summary import log_summary
from onceseen_protocol.errors import BadImageError, BadRecordError, OnceseenError
from onceseen_protocol.records import LabelledImage, parse_record
from onceseen_protocol.streams import open_history
from onceseen_protocol.streams.folder import FILE_NAME, FolderStream
from onceseen_protocol.streams.interface import Delivery
from onceseen_protocol.streams.recorder import record
from onceseen_protocol.streams.recording import Recording
from onceseen_protocol.text import clean_label, looks_like_address, plain_name, printable
from onceseen_trainer.home.database import DATABASE
from onceseen_trainer.pipeline.intake.sharing import for_model
from onceseen_trainer.pipeline.probes import MOST_SCENES
from onceseen_trainer.pipeline.readers import reader_for
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.replay.feed import Feed, feed_of_tasks
from onceseen_trainer.replay.sources.array_files import idx_files, unpack_idx, unpack_npz
from onceseen_trainer.replay.sources.arrays import open_arrays
from onceseen_trainer.replay.sources.dataset import DataSet
from onceseen_trainer.replay.sources.named import NAMED, official_name, open_named
from onceseen_trainer.replay.sources.photos import read_photos
from onceseen_trainer.replay.tasks import Cutting, cut, read_order, task_sizes
from onceseen_trainer.replay.unseen import UNSEEN_CLASSES, UNSEEN_PER_CLASS
from onceseen_trainer.replay.whole_photos import WholePhotos
from onceseen_trainer.replay.workspace import Workspace
from onceseen_trainer.report.results import Experiment


@dataclass(frozen=True)
class Source:
    experiment: Experiment
    feed_for_seed: Callable[[int], Feed]
    # A few images of each class, for the model to meet before it learns that class.
    samples: Callable[[], Iterator[LabelledImage]]


@contextmanager
def open_source(
    location: str,
    cutting: Cutting,
    settings: TrainerSettings,
    workspace: Workspace,
    choices: Choices | None = None,
) -> Iterator[Source]:
    """A replay that has begun keeps to the records it began with, though its stream may grow."""
    begun = workspace.begun.experiment if workspace.begun else None
    (scratch := workspace.folder / "source").mkdir(parents=True, exist_ok=True)
    path = Path(location).expanduser()
    path = path.parent if path.name == FILE_NAME else path
    is_topic = location.lower().startswith("kafka:") or looks_like_address(location)
    if not (is_topic or (path / FILE_NAME).exists()):
        if settings.task != "classes":
            from_photos = _from_scenes if settings.task == "objects" else _from_parts
            with open_dataset(path, choices) as data:
                log_summary(data)
                yield from_photos(data, path.resolve().name, cutting, settings)
            return
        if arrays := _open_arrays(path, settings, scratch):
            yield _from_dataset(arrays, cutting, settings)
            return
        with open_dataset(path, choices) as data:
            source = _from_dataset(read_photos(data, path, settings), cutting, settings)
            log_summary(data)
            yield source
        return
    for name, value in asdict(cutting).items():
        if value is not None:
            raise OnceseenError(
                f"A stream keeps its own batches, so leave out --{name.replace('_', '-')}."
            )
    name = path.name if is_topic else path.resolve().name
    if is_topic or _is_queue(path):
        with closing(open_history(location if is_topic else str(path), settings)) as stream:
            path = scratch / hashlib.sha256(stream.id.encode()).hexdigest()
            if begun is None:
                record(stream, path)
            elif not path.exists():
                raise workspace.taken()
    with closing(Recording(path)) as recording:
        source = _from_recording(recording, name, location, begun, settings.model)
        yield source if settings.task == "classes" else replace(source, samples=_no_samples)


def _is_queue(folder: Path) -> bool:
    with closing(FolderStream(folder)) as stream:
        return stream.is_queue


def _from_recording(
    recording: Recording, name: str, location: str, begun: Experiment | None, model: str | None
) -> Source:
    if (offset := recording.first_damaged()) is not None:
        raise OnceseenError(
            f"{location} is damaged at record {offset}. Restore it from a copy, or record again."
        )
    records = begun.records if begun and begun.records else recording.end()
    if not records:
        raise OnceseenError(f"{location} holds no records.")
    fingerprint = recording.fingerprint(records)
    if model:
        name, fingerprint = f"{name} ({model})", f"{fingerprint}-{model}"

    def fetch(offsets: range) -> Iterator[Delivery]:
        return (for_model(each, model) if model else each for each in recording.between(0, offsets))

    experiment = Experiment(source=printable(name), fingerprint=fingerprint, records=records)
    return Source(
        experiment,
        lambda _: Feed(location, records, fetch),
        lambda: _recorded_samples(fetch, records),
    )


def _recorded_samples(
    fetch: Callable[[range], Iterator[Delivery]], records: int
) -> Iterator[LabelledImage]:
    """A class's eval images if it has any, and otherwise those that will teach it."""
    offsets: dict[str, dict[str, list[int]]] = defaultdict(lambda: {"eval": [], "train": []})
    for delivery in fetch(range(records)):
        with suppress(BadRecordError):
            if isinstance(image := parse_record(delivery.record), LabelledImage) and image.label:
                own = offsets[plain_name(image.label)][image.split]
                own += [delivery.offset] if len(own) < UNSEEN_PER_CLASS else []
    for label, splits in list(offsets.items())[-UNSEEN_CLASSES:]:
        for offset in splits["eval"] or splits["train"]:
            (delivery,) = fetch(range(offset, offset + 1))
            yield LabelledImage(delivery.record.value, label)


def _test_samples(dataset: DataSet) -> Iterator[LabelledImage]:
    test = dataset.test
    test = test.where((test.draw() < UNSEEN_PER_CLASS) & (test.targets < UNSEEN_CLASSES))
    for row, target in zip(test.rows.tolist(), test.targets.tolist(), strict=True):
        with suppress(BadImageError):
            yield LabelledImage(test.read(row), clean_label(dataset.classes[target]))


def _open_arrays(path: Path, settings: TrainerSettings, scratch: Path) -> DataSet | None:
    """None for photos."""
    if path.is_file():
        if is_archive(path) or path.suffix.lower() in TEXT_SUFFIXES:
            return None
        return open_arrays(path.name, unpack_npz(path, scratch))
    if (path / DATABASE).exists():
        raise OnceseenError(
            f"{path} is a trainer's home, which keeps no images. Replay a recording or a data set."
        )
    if path.is_dir():
        if idx_files(path):
            return open_arrays(path.resolve().name, unpack_idx(path, scratch))
        return None
    if name := official_name(str(path)):
        return open_named(name, settings)
    raise OnceseenError(
        f"There is no file or folder {path}, and it is not one of these data sets: "
        f"{', '.join(NAMED)}."
    )


def _from_dataset(whole: DataSet, cutting: Cutting, settings: TrainerSettings) -> Source:
    dataset = whole.checked().capped(cutting.images_per_class, cutting.test_images_per_class)
    sizes = task_sizes(len(dataset.classes), cutting.tasks, cutting.base)
    order = read_order(cutting.order, dataset.classes)
    experiment = Experiment(
        source=printable(dataset.name),
        fingerprint=dataset.fingerprint,
        task_sizes=sizes,
        order=order,
        images_per_class=cutting.images_per_class,
        test_images_per_class=cutting.test_images_per_class,
        notes=dataset.notes,
    )
    return Source(
        experiment,
        lambda seed: feed_of_tasks(
            dataset, cut(dataset.classes, order, sizes, seed), settings.threads
        ),
        lambda: _test_samples(dataset),
    )


def _from_scenes(data: Photos, name: str, cutting: Cutting, settings: TrainerSettings) -> Source:
    if cutting.images_per_class or cutting.test_images_per_class:
        raise OnceseenError("A photo may show several classes, so none can be limited by itself.")
    scenes = WholePhotos(data, name, settings)
    sizes = task_sizes(len(scenes.classes), cutting.tasks, cutting.base)
    order = read_order(cutting.order, scenes.classes)
    note = f"Each accuracy is a mAP50, on at most {MOST_SCENES} of the test photos."
    about = {"source": printable(name), "fingerprint": scenes.fingerprint, "notes": [note]}
    return Source(
        Experiment.model_validate(about | {"task_sizes": sizes, "order": order}),
        lambda seed: scenes.by_classes(cut(scenes.classes, order, sizes, seed)),
        _no_samples,
    )


def _from_parts(data: Photos, name: str, cutting: Cutting, settings: TrainerSettings) -> Source:
    """Its lessons are not of new classes, so it is measured as a stream is."""
    if cutting != Cutting(tasks=cutting.tasks):
        raise OnceseenError("Parts are replayed product by product. Only --tasks can cut them.")
    reader_for(settings).check_first(data)
    parts, lessons = WholePhotos(data, name, settings), cutting.tasks or 1
    note = "Each accuracy is the share of right verdicts, good or flawed."
    about = {"source": printable(name), "fingerprint": parts.fingerprint, "notes": [note]}
    experiment = Experiment.model_validate(about | {"records": len(parts.by_products(lessons))})
    return Source(experiment, lambda _: parts.by_products(lessons), _no_samples)


def _no_samples() -> Iterator[LabelledImage]:
    """Objects and flaws that are still to come are not measured."""
    return iter(())
