"""The one reader of data sets, behind `learn`, `send`, `evaluate` and `replay`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from onceseen_protocol.datasets.archives import in_archive, is_archive
from onceseen_protocol.datasets.dataset import DataSet
from onceseen_protocol.datasets.files import (
    TEXT_SUFFIXES,
    Files,
    in_folder,
    is_video,
    one_file,
    without_suffix,
)
from onceseen_protocol.datasets.folders import LOOSE
from onceseen_protocol.datasets.inspection import as_parts
from onceseen_protocol.datasets.layouts import Choices, find_photos, not_understood
from onceseen_protocol.datasets.masks import leave_out_masks
from onceseen_protocol.datasets.skipped import by_reason
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.text import counted

__all__ = ["Choices", "DataSet", "open_dataset"]

_REASONS_GIVEN = 6
# Folders that hold labels, beside the folders of the photos.
_BESIDE = "annot", "label", "meta", "split"


@contextmanager
def open_dataset(path: Path, choices: Choices | None = None) -> Iterator[DataSet]:
    """Of a folder, an archive or a labels file. It has at least one example."""
    choices = choices or Choices()
    files, only = _files_at(path, choices)
    with closing(files):
        masks, has_parts = [], choices.task == "flaws"
        if path.is_dir() or len(files.media) > 1:
            masks = leave_out_masks(files, has_twins=has_parts)
            _leave_out_live_photos(files)
        layout, photos = find_photos(files, choices, only)
        photos = as_parts(files, photos, masks, choices.good) if has_parts else photos
        data = DataSet(files, layout, photos, choices)
        if not data.examples:
            part = f" for --split {choices.split}" if photos and not data.photos else ""
            raise OnceseenError(f"Found no labelled photos{part} in {path}. {_advice(files)}")
        yield data


def _files_at(path: Path, choices: Choices) -> tuple[Files, str | None]:
    """With the labels file to read, if the path is one."""
    if path.is_dir():
        return in_folder(path), None
    if not path.is_file():
        raise OnceseenError(f"There is no folder or file {path}.")
    if is_archive(path):
        return in_archive(path), None
    if choices.label is not None:
        return one_file(path), None
    if path.suffix.lower() not in TEXT_SUFFIXES:
        raise OnceseenError(
            f"{path} is a file. Name a folder, a zip or tar file, or a CSV or JSON file of labels. "
            "For one photo or video, give its class with --label."
        )
    files, name = in_folder(path.parent), path.name
    if not files.media and (folder := path.resolve().parent).name.lower().startswith(_BESIDE):
        files, name = in_folder(folder.parent), f"{folder.name}/{name}"
    return files, name


def _leave_out_live_photos(files: Files) -> None:
    """A phone saves a short video beside each photo, which would outnumber it."""
    stills = {without_suffix(path) for path in files.media if not is_video(path)}
    twins = {p: None for p in files.media if p.lower().endswith(".mov") and p[:-4] in stills}
    for path in twins:
        files.skip(path, "the moving part of a Live Photo")
    files.media = [path for path in files.media if path not in twins]


def _advice(files: Files) -> str:
    loose = sum(item.reason == LOOSE for item in files.skipped)
    reasons = by_reason(item for item in files.skipped if item.reason != LOOSE)
    if loose:
        return (
            f"It has {counted(loose, 'file')} outside any class folder: make one sub-folder per "
            "class, add a table of labels, or, except in a replay, name their class with --label."
            + not_understood(files)
        )
    if reasons:
        return " ".join(f"Skipped {line}." for line in reasons[:_REASONS_GIVEN])
    return (
        "It needs one sub-folder of photos per class, or another layout from "
        "docs/reference/data.md."
    )
