"""Telling which layout a data set has, and refusing where that is not clear."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from posixpath import basename, dirname

from onceseen_protocol.boxes import GOOD, Task
from onceseen_protocol.datasets.coco import read_coco
from onceseen_protocol.datasets.exports import read_exports
from onceseen_protocol.datasets.files import TEXT_SUFFIXES, Files, UnreadableError, suffix_of
from onceseen_protocol.datasets.finder import Finder
from onceseen_protocol.datasets.folders import ClassFolders, NoLabelsError
from onceseen_protocol.datasets.inspection import beside_good_folders, in_visa
from onceseen_protocol.datasets.labels import Labels, is_named_for_labels
from onceseen_protocol.datasets.parts import CONTAINERS, is_general, part_mentioned
from onceseen_protocol.datasets.photos import Photo
from onceseen_protocol.datasets.tables import read_tables
from onceseen_protocol.datasets.voc import read_voc
from onceseen_protocol.datasets.yolo import YAML, read_yolo
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.records import Split
from onceseen_protocol.text import a_few, clean_label, plain_name

_READERS: dict[str, list[Callable[[Labels], None]]] = {
    "table": [read_tables, read_exports],
    "coco": [read_coco],
    "yolo": [read_yolo],
    "voc": [read_voc],
}
_NAMES = {
    "table": "a table of labels",
    "coco": "COCO boxes",
    "yolo": "YOLO boxes",
    "voc": "Pascal VOC boxes",
}
LAYOUTS = ["folders", *_READERS]

_SPREADSHEETS = ".xlsx", ".xls", ".ods", ".numbers", ".parquet"
_JSON_LOOKED_AT = 20
_IGNORING = "To use the folders' names as classes instead, give --layout folders."


@dataclass(frozen=True)
class Choices:
    """What the user has said of a data set."""

    label: str | None = None
    split: Split | None = None
    layout: str | None = None
    class_level: int | None = None
    label_column: str | None = None
    task: Task = "classes"
    # For flaws, the label of good parts.
    good: str = GOOD

    def __post_init__(self) -> None:
        if self.layout not in (None, *LAYOUTS):
            raise OnceseenError(f"--layout is one of {', '.join(LAYOUTS)}, not '{self.layout}'.")
        if self.class_level is not None and self.class_level < 1:
            raise OnceseenError("--class-level must be 1 or more.")
        if len(self._ways()) > 1:
            raise OnceseenError(
                "Give one way to find the classes: --label, --layout, --class-level or "
                "--label-column."
            )

    @property
    def way(self) -> str | None:
        return next(iter(self._ways()), None)

    def _ways(self) -> set[str]:
        implied = {"label": self.label, "folders": self.class_level, "table": self.label_column}
        ways = {way for way, given in implied.items() if given is not None}
        return ways | {self.layout} if self.layout else ways


def find_photos(files: Files, choices: Choices, only: str | None) -> tuple[str, list[Photo]]:
    """The layout in words, and its photos. `only` is the labels file that the user named."""
    unread, has_parts = files.others, choices.task == "flaws" and not (choices.way or only)
    if choices.label is not None:
        label = clean_label(choices.label)
        layout, photos = "one class", [Photo(path, None, label) for path in files.media]
    elif has_parts and (photos := in_visa(files, choices.good)):
        layout = "VisA's layout"
    elif choices.way != "folders" and (found := _labels_in(files, choices, only)):
        kind, labels = found
        layout, photos = _NAMES[kind], _labelled(labels, kind, choices)
        layout += f" ({a_few(labels.read)})" if kind in ("table", "coco") else ""
        unread = sorted(set(unread) - {*labels.read, *(path for path, _, _ in labels.skipped)})
    elif has_parts and (photos := beside_good_folders(files, choices.good)):
        layout = "folders of good and flawed parts"
    else:
        layout, photos = "class folders", _in_folders(files, choices)
    for path in unread:
        files.skip(path, "not an image")
    return layout, photos


def _labels_in(files: Files, choices: Choices, only: str | None) -> tuple[str, Labels] | None:
    if not (files.others or choices.way):
        return None
    finder, tried = Finder(files), {}
    kinds = [*_READERS] if not only else ["yolo"] if suffix_of(only) in YAML else ["table", "coco"]
    for kind, readers in _READERS.items():
        if choices.way in (None, kind) and kind in kinds:
            tried[kind] = Labels(files, finder, only, choices.label_column)
            for read in readers:
                read(tried[kind])
    found = {kind: labels for kind, labels in tried.items() if labels}
    if len(found) > 1:
        raise OnceseenError(
            f"{files.location} has {' and '.join(_NAMES[kind] for kind in found)}. Choose with "
            f"{' or '.join(f'--layout {kind}' for kind in found)}."
        )
    for labels in (found or tried).values():
        for path, reason in labels.unclear.items():
            raise OnceseenError(f"{files.shown(path)} was not understood: {reason}. {_IGNORING}")
        for path, reason, place in labels.skipped if labels.read and not found else ():
            raise OnceseenError(
                f"The labels in {files.shown(path)} match no photo{place and ' '}{place}: "
                f"{reason}. Name the folder that holds both. {_IGNORING}"
            )
    if not found and (only or choices.way):
        wanted = (
            f"{only} names no photo" if only else f"Found no {choices.way} labels of the photos"
        )
        raise OnceseenError(
            f"{wanted} in {files.location}. See docs/reference/data.md for the layouts."
        )
    if not found:
        _refuse_other_labels(files, finder)
    return next(iter(found.items()), None)


def _label_files(files: Files) -> list[str]:
    named = files.named(*TEXT_SUFFIXES, *_SPREADSHEETS)
    return list(filter(is_named_for_labels, named))


def _refuse_other_labels(files: Files, finder: Finder) -> None:
    """A file of labels in some other format may well contradict the folders."""
    for path in files.named(".json")[:_JSON_LOOKED_AT]:
        if finder.twin_of(path) and '"shapes"' in files.text(path):
            raise OnceseenError(
                f"{files.shown(path)} is LabelMe's, which is not read. Convert the labels to COCO, "
                f"YOLO or VOC. {_IGNORING}"
            )
    for path in _label_files(files):
        advice = "Save it as a CSV file, with a column of files and a column of labels."
        refusal = OnceseenError(f"{files.shown(path)} was not understood. {advice} {_IGNORING}")
        if path.lower().endswith(_SPREADSHEETS):
            raise refusal
        for name in re.findall(r"[\w.-]{1,200}\.\w{3,4}\b", files.text(path)[:10_000]):
            try:
                finder.find(name, path)
            except UnreadableError:
                continue
            raise refusal


def _in_folders(files: Files, choices: Choices) -> list[Photo]:
    try:
        return ClassFolders(files).photos(choices.class_level)
    except NoLabelsError as error:
        raise OnceseenError(f"{error}{not_understood(files)}") from None


def not_understood(files: Files) -> str:
    paths = _label_files(files) or files.named(".csv", ".tsv", ".json", ".xml", *_SPREADSHEETS)
    return f" Not understood as labels of these photos: {a_few(paths)}." if paths else ""


def _labelled(labels: Labels, kind: str, choices: Choices) -> list[Photo]:
    files, photos = labels.files, labels.photos()
    pairs = sorted({(_folder_of(photo.path), photo.label) for photo in photos if photo.label})
    # A folder that holds other labels too is no class, whatever it is called.
    classes = {label for _, label in pairs} - {folder for folder, label in pairs if folder != label}
    agrees = bool(pairs) and all(folder == label for folder, label in pairs)
    if not (agrees or choices.way or labels.only) and (doubt := _doubt(labels, photos, pairs)):
        raise OnceseenError(
            f"{files.location} has {_NAMES[kind]} ({a_few(labels.read)}) and also what may be "
            f"class folders, and {doubt}. Choose with --layout {kind} or --layout folders."
        )
    for path in labels.unmentioned():
        # A table often covers only the test photos, or only those that were there at the time.
        folder = _folder_of(path)
        is_class = folder in classes or (agrees and _are_classes({basename(dirname(path))}))
        if is_class and not (choices.layout or labels.only):
            photos.append(Photo(path, labels.finder.part_of(path, folder), folder))
        else:
            files.skip(path, "the labels do not mention it")
    return photos


def _doubt(labels: Labels, photos: list[Photo], pairs: list[tuple[str, str]]) -> str | None:
    """Why the folders may be the classes after all. A pair is a folder and a label in it."""
    folders = {_folder_of(path) for path in labels.files.media}
    if len(folders) < 2 or not _are_classes({_folder_of(photo.path) for photo in photos}):
        return None
    if not pairs:
        are_few = 2 * len(photos) < len(labels.files.media) and _are_classes(folders)
        return "most photos have no labels" if are_few else None
    labelled, classes = map(set, zip(*pairs, strict=True))
    is_one_to_one = len(classes) == len(labelled) == len(pairs) > 1
    if is_one_to_one or classes & folders or (labels.is_guessed and len(labelled) > 1):
        folder, label = next(pair for pair in pairs if pair[0] != pair[1])
        return f"a photo in '{folder}' has the label '{label}'"
    return None


def _folder_of(path: str) -> str:
    """The name of the nearest folder that says something, as Kiwi does in Kiwi/images/."""
    return _nearest_name(dirname(path))


@lru_cache(maxsize=256)
def _nearest_name(folder: str) -> str:
    names = folder.split("/")
    return plain_name(
        next((name for name in names[::-1] if name.lower() not in CONTAINERS), names[-1])
    )


def _are_classes(folders: set[str]) -> bool:
    """Whether they could be, going by their names."""
    return not any(not name or is_general(name) or part_mentioned(name) for name in folders)
