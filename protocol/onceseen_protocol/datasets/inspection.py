"""Data sets of good and flawed parts, such as MVTec's and VisA's."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from posixpath import basename, dirname

from onceseen_protocol.boxes import GOOD, MAX_BOXES, Box
from onceseen_protocol.datasets.files import Files, UnreadableError
from onceseen_protocol.datasets.folders import LOOSE
from onceseen_protocol.datasets.masks import boxes_over, masks_of
from onceseen_protocol.datasets.parts import folders_above, part_called, parts_of_folders
from onceseen_protocol.datasets.photos import Part, Photo
from onceseen_protocol.datasets.tables import rows_of
from onceseen_protocol.errors import BadImageError, BadRecordError, OnceseenError
from onceseen_protocol.text import MAX_NAME_LENGTH, clean_label, plain_name

_VISA_GOOD, _VISA_KINDS, _VISA_SPLITS = "Images/Normal", "image_anno.csv", "split_csv/1cls.csv"


def is_good(label: str, good: str) -> bool:
    return label.casefold() in (good.casefold(), GOOD)


def beside_good_folders(files: Files, good: str) -> list[Photo]:
    """The folders beside a folder of good parts are kinds of flaw, and so are those beside the
    place that it would have among the test photos. Empty if there is no such folder."""
    goods = {folder for folder in files.folders if is_good(basename(folder), good)}
    return list(_by_folder(files, goods, good)) if goods else []


def in_visa(files: Files, good: str) -> list[Photo]:
    """Its folders say only whether a part is flawed. One table has the kinds, and one the split."""
    if not (goods := {f for f in files.folders if f"/{f}".endswith(f"/Data/{_VISA_GOOD}")}):
        return []
    kinds, splits = _column(files, _VISA_KINDS, "label"), _column(files, _VISA_SPLITS, "split")
    photos = []
    for photo in _by_folder(files, goods, good):
        # A part with several flaws lists them all.
        kind = plain_name(kinds.get(photo.path, "").partition(",")[0])[:MAX_NAME_LENGTH]
        label = kind if kind and photo.label != good else photo.label
        product = photo.product.removesuffix("Data/Images").rstrip("/")
        photos.append(
            Photo(photo.path, part_called(splits.get(photo.path, "")), label, product=product)
        )
    return photos


def _column(files: Files, table: str, name: str) -> dict[str, str]:
    """By the photo's path. Every product has the same file names, so only whole paths may match."""
    found = {}
    for path in files.named(table):
        files.others.remove(path)
        try:
            rows = [*rows_of(files.text(path))]
            header = [cell.lower() for cell in rows[0]] if rows else []
            if not {"image", name} <= {*header}:
                raise UnreadableError(f"it needs the columns image and {name}")
        except UnreadableError as error:
            raise OnceseenError(f"{files.shown(path)} was not understood: {error}.") from None
        folder = path[: -len(table)]
        for row in (dict(zip(header, cells, strict=False)) for cells in rows[1:]):
            image = row.get("image", "").replace("\\", "/")
            # A product's own table names its folder too.
            found[folder + (image.partition("/")[2] if table == _VISA_KINDS else image)] = row.get(
                name, ""
            )
    return found


def _by_folder(files: Files, goods: set[str], good: str) -> Iterator[Photo]:
    parts: dict[str, Part] = parts_of_folders(files.folders)
    holders = set(map(dirname, goods))
    products = {dirname(holder) for holder in holders if holder in parts}
    holders |= {folder for folder in parts if dirname(folder) in products}
    for path in files.media:
        above = folders_above(path)
        kinds = (each for each in reversed(above) if dirname(each) in holders and each not in parts)
        if (folder := next(kinds, None)) is None:
            files.skip(path, LOOSE)
            continue
        named = (parts.get(each) or part_called(basename(each)) for each in reversed(above))
        product = "/".join(basename(f) for f in folders_above(folder) if f not in parts)
        try:
            label = good if folder in goods else clean_label(basename(folder), "class name")
            yield Photo(path, next(filter(None, named), None), label, product=product)
        except BadRecordError as error:
            files.skip(path, f"{error}. Rename the folder")


def as_parts(files: Files, photos: list[Photo], masks: list[str], good: str) -> list[Photo]:
    """Each gets one label, and a flawed one the boxes of that kind, or boxes over its mask."""
    photos = [_labelled(photo, good) for photo in photos]
    own = masks_of((photo for photo in photos if photo.label != good), masks)
    used = set(map(files.shown, own.values()))
    files.skipped[:] = [each for each in files.skipped if each.source not in used]
    return [_masked(files, p, own[p.path]) if p.path in own else p for p in photos]


def _labelled(photo: Photo, good: str) -> Photo:
    label, boxes = kind_of(photo.label, photo.boxes, good)
    return replace(photo, label=label, boxes=boxes)


def kind_of(label: str | None, boxes: tuple[Box, ...], good: str) -> tuple[str, tuple[Box, ...]]:
    """A photo teaches one kind: that of its label, or else of most of its boxes. With neither, it
    is of a good part."""
    kinds = Counter(box.label for box in boxes if not is_good(box.label, good))
    if is_good(kind := label or max(kinds, key=kinds.__getitem__, default=good), good):
        return good, ()
    own = tuple(box for box in boxes if box.label == kind)
    return kind, (own or boxes)[:MAX_BOXES]


def _masked(files: Files, photo: Photo, mask: str) -> Photo:
    if photo.boxes or photo.part in ("validation", "test"):
        return photo
    try:
        boxes = boxes_over(files.image(mask))
    except BadImageError as error:
        files.skip(mask, f"{error}, so its photo teaches without it")
        return photo
    return replace(photo, boxes=tuple(Box(photo.label or "", edges) for edges in boxes))
