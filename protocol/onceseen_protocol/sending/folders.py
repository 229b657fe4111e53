"""Finding labelled photos in a folder, laid out the way people lay them out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from onceseen_protocol.errors import BadImageError, BadRecordError, OnceseenError
from onceseen_protocol.images import looks_like_image
from onceseen_protocol.records import SPLIT_NAMES, Split
from onceseen_protocol.text import clean_name, counted, natural_key

_SYSTEM_NAMES = {"__macosx", "@eadir", "thumbs.db", "desktop.ini", "$recycle.bin", "lost+found"}


@dataclass(frozen=True)
class Photo:
    path: Path
    label: str
    split: Split


@dataclass(frozen=True)
class Skipped:
    source: str
    reason: str


@dataclass
class Scan:
    """Walks folders in name order, and remembers what it passed over."""

    skipped: list[Skipped] = field(default_factory=list)

    def images_under(self, path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
        if path.is_dir():
            if path.resolve() in above:
                self.skip(path, "a link back to a folder that contains it")
                return
            for entry in self.entries(path):
                yield from self.images_under(entry, above | {path.resolve()})
        elif self._is_image(path):
            yield path

    def entries(self, folder: Path) -> list[Path]:
        try:
            found = sorted(folder.iterdir(), key=lambda entry: natural_key(entry.name))
        except OSError as error:
            self.skip(folder, f"cannot read the folder ({error.strerror})")
            return []
        for entry in filter(_is_system_file, found):
            self.skip(entry, "a hidden or system file")
        return [entry for entry in found if not _is_system_file(entry)]

    def subfolders(self, folder: Path) -> list[Path]:
        entries = self.entries(folder)
        for entry in entries:
            if not entry.is_dir() and self._is_image(entry):
                self.skip(entry, "an image outside any class folder")
        return [entry for entry in entries if entry.is_dir()]

    def skip(self, path: Path, reason: str) -> None:
        self.skipped.append(Skipped(str(path), reason))

    def _is_image(self, path: Path) -> bool:
        try:
            if looks_like_image(path):
                return True
            self.skip(path, "not an image")
        except BadImageError as error:
            self.skip(path, str(error))
        return False


def find_photos(
    folder: Path, label: str | None = None, split: Split | None = None
) -> tuple[list[Photo], list[Skipped]]:
    """A split picks that part of a train/test layout, and otherwise applies to every photo."""
    if not folder.exists():
        raise OnceseenError(f"There is no folder {folder}.")
    scan = Scan()
    if label is not None:
        name = clean_name(label)
        photos = [Photo(path, name, split or "train") for path in scan.images_under(folder)]
    elif folder.is_dir():
        photos = _photos_by_layout(scan, folder, split)
    else:
        raise OnceseenError(f"{folder} is a file. Name a folder, or give its class with --label.")
    if not photos:
        raise OnceseenError(f"Found no photos in {folder}. {_advice(scan.skipped)}")
    return photos, scan.skipped


def folder_words(photo: Photo, root: Path) -> set[str]:
    """The folders on the way to a photo, apart from its class's."""
    names = photo.path.relative_to(root).parts[:-1]
    return {name.strip().lower() for name in names} - {photo.label.lower()}


def without_validation(photos: list[Photo], root: Path) -> list[Photo]:
    """Where there are both, a figure is of the test photos alone."""
    kept = [p for p in photos if p.split == "train" or folder_words(p, root) & {"test", "testing"}]
    return kept if any(photo.split == "eval" for photo in kept) else photos


def _photos_by_layout(scan: Scan, root: Path, wanted: Split | None) -> list[Photo]:
    tops = scan.subfolders(root)
    if _are_splits(tops):
        photos = []
        for top in tops:
            if (split := _split_of(top)) is None:
                scan.skip(top, "a folder beside train and test that is neither")
            elif wanted in (None, split):
                for folder in scan.subfolders(top):
                    photos += _class_photos(scan, folder, split, wanted)
        return photos
    _refuse_misnamed_splits(tops)
    if len(tops) == 1 and not _holds_images(tops[0]):
        inner = Scan().subfolders(tops[0])
        # An unpacked archive wraps everything in one folder.
        if _are_splits(inner):
            return _photos_by_layout(scan, tops[0], wanted)
        if len(inner) > 1 and not all(map(_split_of, inner)):
            raise OnceseenError(
                f"{root} holds only the folder '{tops[0].name}', which may be one class or a set "
                f"of classes. For a set, name {tops[0]} instead; for one class, add --label."
            )
    return [photo for top in tops for photo in _class_photos(scan, top, wanted or "train", wanted)]


def _class_photos(scan: Scan, folder: Path, split: Split, wanted: Split | None) -> list[Photo]:
    try:
        label = clean_name(folder.name, "class name")
    except BadRecordError as error:
        scan.skip(folder, str(error))
        return []
    above = frozenset({folder.resolve(), folder.parent.resolve()})
    found = [
        Photo(path, label, (entry.is_dir() and _split_of(entry)) or split)
        for entry in scan.entries(folder)
        for path in scan.images_under(entry, above)
    ]
    if not found:
        scan.skip(folder, "a class with no images")
    return [photo for photo in found if wanted in (None, photo.split)]


def _are_splits(folders: list[Path]) -> bool:
    """'train' is also a class, in a set of vehicles. A split holds classes, and a class photos."""
    named = [folder for folder in folders if _split_of(folder)]
    if len(named) == len(folders) > 1:
        return any(Scan().subfolders(folder) for folder in named)
    with_classes = [f for f in named if Scan().subfolders(f) and not _holds_images(f)]
    others_hold_images = any(_holds_images(f) for f in folders if f not in named)
    return len(with_classes) > 1 or (len(with_classes) == 1 and not others_hold_images)


def _refuse_misnamed_splits(folders: list[Path]) -> None:
    def named(*words: str) -> list[Path]:
        return [folder for folder in folders if any(word in folder.name.lower() for word in words)]

    for train, test in product(named("train"), named("test", "val")):
        inner = [{each.name for each in Scan().subfolders(folder)} for folder in (train, test)]
        if train != test and inner[0] & inner[1] and not _holds_images(train):
            raise OnceseenError(
                f"{train} and {test} have the same sub-folders, so they look like a training and "
                "a test part, not two classes. Rename them to train and test."
            )


def _holds_images(folder: Path) -> bool:
    scan = Scan()
    return any(any(scan.images_under(e)) for e in scan.entries(folder) if not e.is_dir())


def _split_of(folder: Path) -> Split | None:
    return SPLIT_NAMES.get(folder.name.strip().lower())


def _is_system_file(path: Path) -> bool:
    return path.name.startswith(".") or path.name.lower() in _SYSTEM_NAMES


def _advice(skipped: list[Skipped]) -> str:
    reasons = Counter(item.reason for item in skipped)
    if loose := reasons["an image outside any class folder"]:
        return (
            f"It has {counted(loose, 'image')} outside any class folder: "
            "make one sub-folder per class, or, except in a replay, name their class with --label."
        )
    return "It needs one sub-folder of photos per class, or train/ and test/ that each have them."
