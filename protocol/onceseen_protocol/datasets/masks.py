"""Images that mark regions of other images: telling them from photos, and whose each is."""

import re
from collections import defaultdict
from collections.abc import Iterable
from posixpath import basename, dirname

import numpy as np

from onceseen_protocol.boxes import Edges, inside_image
from onceseen_protocol.datasets.files import Files, is_video, stem_of, suffix_of, without_suffix
from onceseen_protocol.datasets.parts import folders_above, part_called, part_mentioned, words_in
from onceseen_protocol.datasets.photos import Photo
from onceseen_protocol.images import opened
from onceseen_protocol.images.memory import MAX_SIDE

REASON = "a mask, which marks a region and is not a photo"

_FOLDERS = {"groundtruth", "groundtruths", "gt", "segmentationclass", "segmentationobject"}
_FOLDERS |= {"segmentationclassaug", "segmentations", "annotations", "labels", "trimaps"}
_KINDS_OF_MASK = {"gt", "seg", "segmentation", "ground", "truth", "binary", "image", "defect"}
_MARKED = re.compile(r"(.+?)[-_. ](masks?|gt|label|seg|segmentation)([-_]?\d+)?", re.I)
_GT = re.compile(r"(.+)[-_ ]gt", re.I)
_CAMERA_SUFFIXES = {".jpg", ".jpeg", ".heic"}
# Along each side. More could give a photo more boxes than it may have.
_CELLS = 24


def leave_out_masks(files: Files, has_twins: bool) -> list[str]:
    """Where they may have twins, x.png beside x.jpg is one too."""
    folders, stems = _mask_folders(files), set(map(without_suffix, files.media))
    shot = {
        without_suffix(p) for p in files.media if has_twins and suffix_of(p) in _CAMERA_SUFFIXES
    }
    photos, masks = [], []
    for path in files.media:
        is_twin = suffix_of(path) not in _CAMERA_SUFFIXES and without_suffix(path) in shot
        if is_twin or folders.intersection(folders_above(path)) or _is_marked(path, stems):
            files.skip(path, REASON)
            masks.append(path)
        else:
            photos.append(path)
    files.media = photos
    files.folders = {f for f in files.folders if folders.isdisjoint(folders_above(f"{f}/"))}
    return masks


def masks_of(photos: Iterable[Photo], masks: Iterable[str]) -> dict[str, str]:
    """By the photo's path. A mask has its photo's name, and no folder that its photo lacks, besides
    the one for masks. Where a training photo and a test photo both fit, it is the test photo's."""
    by_stem, found = defaultdict(list), {}
    for photo in photos:
        by_stem[stem_of(photo.path)].append(photo)
    for mask in masks:
        stem = marked[1] if (marked := _MARKED.fullmatch(stem_of(mask))) else stem_of(mask)
        names = {name for name in mask.split("/")[:-1] if not _is_named_for_masks(name)}
        names = {gt[1] if (gt := _GT.fullmatch(name)) else name for name in names}
        named = by_stem[stem] or by_stem[stem_of(mask)]
        fitting = [photo for photo in named if names <= {*photo.path.split("/")}]
        if len(fitting := [photo for photo in fitting if photo.part == "test"] or fitting) == 1:
            found[fitting[0].path] = mask
    return found


def boxes_over(mask: bytes) -> list[Edges]:
    """One for each run of marked cells, so that they follow a slanting crack. A mask that marks
    most of its photo says little, and may be inverted, so it gives none."""
    with opened(mask, MAX_SIDE) as image:
        values = np.asarray(image).max(axis=2)
    # Some count from 1 for each kind of flaw, and a JPEG's have noise.
    if (marked := values > values.max() // 16).mean() > 0.5:
        return []
    cells = np.zeros((_CELLS, _CELLS + 2), np.int8)
    rows, columns = marked.nonzero()
    cells[rows * _CELLS // len(marked), columns * _CELLS // marked.shape[1] + 1] = 1
    ends = (np.argwhere(np.diff(cells)).reshape(-1, 4) / _CELLS).tolist()
    return [inside_image([left, top, right, top + 1 / _CELLS]) for top, left, _, right in ends]


def _is_marked(path: str, stems: set[str]) -> bool:
    """In a class such as 'with mask', 12_mask.png is a photo, unless it is beside a 12.png."""
    if is_video(path) or not (marked := _MARKED.fullmatch(without_suffix(path))):
        return False
    if marked[1] in stems:
        return True
    is_its_class = "mask" in words_in(basename(dirname(path)))
    is_drawn = suffix_of(path) not in _CAMERA_SUFFIXES
    return marked[2].lower().startswith("mask") and is_drawn and not is_its_class


def _mask_folders(files: Files) -> set[str]:
    named = {folder for folder in files.folders if _is_named_for_masks(basename(folder))}
    named |= {f for f in files.folders if (gt := _GT.fullmatch(f)) and gt[1] in files.folders}
    inside: dict[str, list[str]] = defaultdict(list)
    elsewhere = set()
    for path in files.media:
        for folder in named.intersection(folders_above(path)):
            inside[folder].append(path)
        if named.isdisjoint(folders_above(path)):
            elsewhere.add(stem_of(path))
    opposed = {
        dirname(folder) for folder in files.folders - named if "mask" in basename(folder).lower()
    }

    def is_a_class(folder: str) -> bool:
        """Of face masks, or of sticky labels: beside 'no mask', or straight from a camera."""
        if not re.fullmatch("masks?|labels|gt", "".join(_words_but_parts(basename(folder)))):
            return False
        are_photos = all(suffix_of(path) in _CAMERA_SUFFIXES for path in inside[folder])
        are_twins = all(stem_of(path) in elsewhere for path in inside[folder])
        is_opposed = dirname(folder) in opposed and not part_mentioned(basename(folder))
        return is_opposed or (are_photos and not are_twins)

    return {folder for folder in inside if not is_a_class(folder)}


def _words_but_parts(name: str) -> list[str]:
    return [word for word in words_in(name) if not part_called(word)]


def _is_named_for_masks(name: str) -> bool:
    words = _words_but_parts(name)
    rest = [word for word in words if word not in ("mask", "masks")]
    return "".join(words) in _FOLDERS or (rest != words and _KINDS_OF_MASK.issuperset(rest))
