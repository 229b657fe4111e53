"""A folder of photos as a data set."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from onceseen_protocol.errors import BadImageError, OnceseenError
from onceseen_protocol.images import fit_within, open_upright, read_image_file
from onceseen_protocol.parallel import map_in_threads
from onceseen_protocol.progress import track
from onceseen_protocol.sending.folders import Photo, Skipped, find_photos, without_validation
from onceseen_protocol.sending.sender import log_skipped
from onceseen_protocol.settings import Settings
from onceseen_protocol.text import counted, natural_key
from onceseen_trainer.replay.sources.dataset import DataSet, Part


def open_photos(folder: Path, settings: Settings) -> DataSet:
    found, skipped = find_photos(folder)
    log_skipped(skipped)
    wanted = without_validation(found, folder)
    usable, notes = _usable(wanted, settings.threads)
    if len(wanted) < len(found):
        notes.append(f"Left out: {counted(len(found) - len(wanted), 'validation photo')}.")
    if not any(photo.split == "train" for photo in usable.values()):
        raise OnceseenError(f"{folder} has no training photo that can be read.")
    photos = list(usable.values())
    classes = sorted({photo.label for photo in photos}, key=natural_key)
    fingerprint = hashlib.sha256()
    for digest, photo in usable.items():
        fingerprint.update(digest + f"{photo.split} {photo.label}".encode())

    def read(row: int) -> bytes:
        """As `send` would give it."""
        try:
            data = read_image_file(photos[row].path)
            fits = len(data) <= settings.max_record_bytes
            return data if fits else fit_within(data, settings.max_record_bytes)
        except BadImageError as error:
            raise OnceseenError(f"{photos[row].path} changed during the replay: {error}.") from None

    targets = {name: target for target, name in enumerate(classes)}
    everything = Part.of(read, [targets[photo.label] for photo in photos])
    is_test = np.array([photo.split == "eval" for photo in photos])
    train, test = everything.where(~is_test), everything.where(is_test)
    dataset = DataSet(folder.resolve().name, fingerprint.hexdigest(), classes, train, test, notes)
    return dataset if test else dataset.with_seeded_test_split()


def _usable(photos: Sequence[Photo], threads: int) -> tuple[dict[bytes, Photo], list[str]]:
    """By digest. Left to the trainer, which copy of a photo counts would follow the class order."""
    photos = sorted(photos, key=lambda photo: photo.split != "train")
    usable: dict[bytes, Photo] = {}
    damaged, repeated = [], []
    digests = track(map_in_threads(_digest, photos, threads), "Checking photos", len(photos))
    for photo, digest in zip(photos, digests, strict=True):
        if isinstance(digest, BadImageError):
            damaged.append(Skipped(str(photo.path), str(digest)))
        elif (first := usable.setdefault(digest, photo)) is not photo:
            reason = "a copy of another photo"
            if first.label != photo.label:
                reason = "a copy of a photo in another class"
            elif first.split != photo.split:
                reason = "a copy of a training photo"
            repeated.append(Skipped(str(photo.path), reason))
    log_skipped(damaged + repeated)
    return usable, [
        f"Left out: {counted(len(files), kind)}."
        for kind, files in {"unreadable file": damaged, "repeated photo": repeated}.items()
        if files
    ]


def _digest(photo: Photo) -> bytes | BadImageError:
    try:
        data = read_image_file(photo.path)
        open_upright(data, needed_side=1)
    except BadImageError as error:
        return error
    return hashlib.sha256(data).digest()
