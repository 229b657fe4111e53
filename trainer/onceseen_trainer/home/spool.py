"""Decoded images on disk, from their arrival until their batch is committed."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image
from pydantic import TypeAdapter

from onceseen_protocol.boxes import FILE_BYTES, Edges
from onceseen_protocol.files import make_folder, sync_to_disk, write_atomically
from onceseen_protocol.images import Pixels, Preprocessing, fit
from onceseen_protocol.images.views import Framing
from onceseen_protocol.records import Split
from onceseen_trainer.home.batches import WaitingBatch
from onceseen_trainer.home.commands import Command
from onceseen_trainer.home.database import Database, Tables
from onceseen_trainer.home.images import STARTING, span
from onceseen_trainer.learners.rows import RowFile, RowView
from onceseen_trainer.learners.scores import Frozen

# A batch that is held back has no claim on its images: to send them again is a way to mend it.
_HELD = "batch IN (SELECT id FROM batches WHERE candidate NOT NULL)"
_ATTACHED = ".attached"


class Place(Frozen):
    """Where a scene or a box in one lies, or where a part's tiles do."""

    # The same for those that share their pixels.
    picture: str
    framing: Framing = Framing()
    # A box's edges, or for a scene, the hashes of all its photo's boxes.
    edges: Edges | None = None
    boxes: tuple[str, ...] = ()
    # For a part: its tiles, the boxes around its flaws, and its file's name, for warnings.
    tiles: tuple[Framing, ...] = ()
    marks: tuple[Edges, ...] = ()
    source: str = ""
    is_sighting: bool = False


@dataclass(frozen=True)
class Decoded:
    digest: bytes
    label: str
    split: Split
    # One input, or one for each of its place's tiles.
    pixels: Pixels
    is_frame: bool = False
    # Whether it moves an image that is learned already. With no label, it takes that image out.
    corrects: bool = False
    place: Place | None = None


@dataclass(frozen=True)
class SpooledImages:
    hashes: Sequence[bytes]
    labels: Sequence[str]
    pixels: RowView
    # By hash, for those that have one.
    places: Mapping[bytes, Place] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def photos(self) -> int:
        return len({digest[:FILE_BYTES] for digest in self.hashes})

    def tiles(self, row: int) -> Pixels:
        """Of a part. They end at its row's slot."""
        end, count = self.pixels.slots[row] + 1, len(self.places[self.hashes[row]].tiles)
        return self.pixels.file.read(range(end - count, end))

    def only(self, rows: Iterable[int]) -> "SpooledImages":
        columns, rows = (self.hashes, self.labels, self.pixels.slots), list(rows)
        hashes, labels, slots = ([column[row] for row in rows] for column in cast(Any, columns))
        return SpooledImages(hashes, labels, RowView(self.pixels.file, slots), self.places)

    def rows_by_label(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, label in enumerate(self.labels):
            rows[label].append(row)
        return rows


@dataclass(frozen=True)
class ClosedBatch:
    id: int
    name: str
    positions: dict[str, dict[int, int]]
    train: SpooledImages
    eval: SpooledImages
    corrections: SpooledImages
    # Files with this name and any suffix are deleted with the batch.
    scratch: Path
    edit: Command | None = None
    # The hashes of the images that must not measure the model: frames of videos, and feedback.
    frames: frozenset[bytes] = frozenset()
    is_accepted: bool = False

    @property
    def attachment(self) -> Path:
        """What came with its edit."""
        return self.scratch.with_suffix(_ATTACHED)


@dataclass(frozen=True)
class _Resized(RowFile):
    """A batch that was begun for an encoder with another input size."""

    stored: RowFile

    def write(self, slot: int, row: Pixels) -> None:
        self.stored.write(slot, _resized(row, self.stored.row_shape))

    def read(self, slots: Sequence[int]) -> Pixels:
        rows = [_resized(row, self.row_shape) for row in self.stored.read(slots)]
        return np.array(rows, np.uint8).reshape(len(slots), *self.row_shape)


def _resized(pixels: Pixels, shape: tuple[int, ...]) -> Pixels:
    return fit(Image.fromarray(pixels), Preprocessing(height=shape[0], width=shape[1]))


class Spool(Tables):
    def __init__(self, database: Database, folder: Path) -> None:
        super().__init__(database)
        self._folder = folder
        self._unsynced: set[Path] = set()

    def find(self, start: bytes) -> list[tuple[str, Split, int]]:
        """Given a hash or its start, the label, the split and the batch of each copy that waits,
        the first one first."""
        query = f"SELECT label, split, batch FROM spooled WHERE {STARTING} AND NOT {_HELD}"
        return self._database.rows(f"{query} ORDER BY is_repeat", *span(start))

    def batches_with(self, start: bytes) -> set[int]:
        """Those that are held back too."""
        query = f"SELECT batch FROM spooled WHERE {STARTING}"
        return set(self._database.column(query, *span(start)))

    def labels(self, batch: int | None = None) -> set[str]:
        """Of all the waiting images, or of one batch's training images."""
        query = "SELECT DISTINCT label FROM spooled WHERE trim(label) != '' AND "
        query += "(?1 IS NULL OR batch = ?1 AND split = 'train')"
        return set(self._database.column(query, batch))

    def has_label(self, batch: int, label: str) -> bool:
        query = "SELECT 1 FROM spooled WHERE batch = ? AND label = ?"
        return bool(self._database.value(query, batch, label))

    def add(self, batch: int, image: Decoded, is_repeat: bool = False) -> None:
        row = image.digest, image.label, image.split, image.is_frame, is_repeat, image.corrects
        slot, picture, last = self._last(batch)
        if is_new := not (image.place and image.place.picture == last):
            for pixels in image.pixels.reshape(-1, *image.pixels.shape[-3:]):
                self._write(batch, picture := picture + 1, pixels)
        where = picture, image.place and image.place.model_dump_json()
        query = "INSERT INTO spooled VALUES (?,?,?,?,?,?,?,?,?,?)"
        self._database.run(query, batch, slot + 1, *row, *where)
        query = "UPDATE batches SET spooled = spooled + ? WHERE id = ?"
        self._database.run(query, is_new and not is_repeat, batch)

    def attach(self, batch: int, data: bytes) -> None:
        write_atomically(self._folder / f"{batch}{_ATTACHED}", [data])

    def join(self, first: int, later: WaitingBatch, shape: tuple[int, ...]) -> None:
        """The caller deletes the later batch."""
        slots, pictures = (last + 1 for last in self._last(first)[:2])
        query = "SELECT DISTINCT picture FROM spooled WHERE batch = ? ORDER BY picture"
        for picture in self._database.column(query, later.id):
            self._write(first, pictures + picture, self._file(later.id, shape).read([picture])[0])
        query = (
            "UPDATE spooled SET batch = ?, slot = slot + ?, picture = picture + ? WHERE batch = ?"
        )
        self._database.run(query, first, slots, pictures, later.id)
        query = "UPDATE batches SET spooled = spooled + ?, positions = ? WHERE id = ?"
        self._database.run(query, later.spooled, later.positions, first)
        self.sync()

    def take_from_held(self, batch: int | None) -> None:
        """Held batches lose their copies of this batch's images, and go if they have no others."""
        run, own = self._database.run, "SELECT hash FROM spooled WHERE batch = ?1"
        if run(
            f"DELETE FROM spooled WHERE {_HELD} AND batch != ?1 AND hash IN ({own})", batch
        ).rowcount:
            count = "SELECT count(DISTINCT picture) FROM spooled WHERE batch = batches.id"
            changes = f"spooled = ({count}), candidate = json_set(candidate, '$.state', NULL)"
            run(f"UPDATE batches SET {changes} WHERE candidate NOT NULL AND id != ?", batch)
            run("DELETE FROM batches WHERE candidate NOT NULL AND NOT spooled AND edit IS NULL")

    def sync(self) -> None:
        """Must come before the commit that names the added images."""
        for path in (*self._unsynced, *([self._folder] if self._unsynced else [])):
            sync_to_disk(path)
        self._unsynced.clear()

    def read(self, batch: WaitingBatch, shape: tuple[int, ...]) -> ClosedBatch:
        firsts = f"SELECT 1 FROM spooled WHERE hash = own.hash AND NOT is_repeat AND NOT {_HELD}"
        # A lesson that a caller left open, or feedback, may wait for long. Its repeat need not.
        slow = "SELECT id FROM batches WHERE closed IS NULL AND coalesce(author, camera) NOT NULL"
        firsts += f" AND NOT (label = own.label AND split = own.split AND batch IN ({slow}))"
        has_first = f"(EXISTS ({firsts}) OR hash IN (SELECT hash FROM images))"
        query = f"SELECT * FROM spooled AS own WHERE batch = ? AND NOT (is_repeat AND {has_first})"
        rows = self._database.rows(f"{query} ORDER BY slot", batch.id)
        rows = list({row["hash"]: row for row in rows}.values())
        hashes, labels, slots = (
            [row[name] for row in rows] for name in ("hash", "label", "picture")
        )
        places = {r["hash"]: Place.model_validate_json(r["place"]) for r in rows if r["place"]}
        images = SpooledImages(hashes, labels, RowView(self._file(batch.id, shape), slots), places)
        train, eval = (
            images.only(n for n, row in enumerate(rows) if row["split"] == split and row["label"])
            for split in ("train", "eval")
        )
        positions = TypeAdapter(dict[str, dict[int, int]]).validate_json(batch.positions or "{}")
        frames = frozenset(row["hash"] for row in rows if row["is_frame"])
        # A backup may have left out the empty folder.
        make_folder(self._folder)
        corrections = images.only(n for n, row in enumerate(rows) if row["corrects"])
        about = self._folder / str(batch.id), batch.command, frames, batch.is_accepted
        return ClosedBatch(batch.id, batch.shown_name, positions, train, eval, corrections, *about)

    def size(self) -> int:
        """In bytes, of the pixels that wait."""
        files = (
            self._folder / f"{n}.pixels" for n in self._database.column("SELECT id FROM batches")
        )
        return sum(file.stat().st_size for file in files if file.exists())

    def sweep(self) -> None:
        waiting = set(map(str, self._database.column("SELECT id FROM batches")))
        for path in self._folder.glob("*"):
            if path.stem not in waiting:
                path.unlink()

    def _last(self, batch: int) -> tuple[int, int, str | None]:
        query = (
            "SELECT slot, picture, json_extract(place, '$.picture') FROM spooled WHERE batch = ?"
        )
        rows = self._database.rows(f"{query} ORDER BY slot DESC LIMIT 1", batch)
        return tuple(rows[0]) if rows else (-1, -1, None)

    def _write(self, batch: int, picture: int, pixels: Pixels) -> None:
        if not picture:
            query = "UPDATE batches SET shape = ? WHERE id = ?"
            self._database.run(query, json.dumps(pixels.shape), batch)
        file = self._file(batch, pixels.shape)
        make_folder(self._folder)
        file.write(picture, pixels)
        self._unsynced.add(file.path)

    def _file(self, batch: int, shape: tuple[int, ...]) -> RowFile:
        path = self._folder / f"{batch}.pixels"
        stored = self._database.value("SELECT shape FROM batches WHERE id = ?", batch)
        own = RowFile(path, tuple(json.loads(stored)) if stored else shape, np.uint8)
        return own if own.row_shape == shape else _Resized(path, shape, np.uint8, own)
