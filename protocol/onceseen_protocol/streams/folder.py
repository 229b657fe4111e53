"""A stream in a folder: one append-only SQLite log."""

import json
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from onceseen_protocol.database import open_database, transaction
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.files import make_folder
from onceseen_protocol.records import Record
from onceseen_protocol.streams.interface import Delivery, Positions, RecordsLostError

FILE_NAME = "stream.db"

# SQLite wipes freed pages, but leaves stale copies of rows that it moves inside a table page.
# One page of padding pushes every byte of an image onto pages of its own.
_PADDING_BYTES = 4096
_BYTES_PER_WRITE = 4_000_000
_SECONDS_PER_WRITE = 1
_RECORDS_PER_READ = 16

Kind = Literal["queue", "recording", "unknowns"]
Item = TypeVar("Item")


class FolderStream:
    """A queue erases what its reader has acknowledged. A recording keeps everything."""

    def __init__(self, folder: Path, create: Kind | None = None) -> None:
        if not (folder / FILE_NAME).exists():
            _prepare(folder, create)
        elif create is None and not (folder / FILE_NAME).stat().st_size:
            raise OnceseenError(f"{folder / FILE_NAME} is damaged: the file is empty.")
        self._database = open_database(folder / FILE_NAME, _schema(create))
        stream = self._database.execute("SELECT id, kind FROM stream").fetchone()
        self.id: str = stream["id"]
        self.name = str(folder)
        self.kind: Kind = stream["kind"]
        self.is_queue: bool = self.kind != "recording"
        self._next = 0

    def write(self, records: Iterable[Record]) -> None:
        if not self.is_queue:
            raise OnceseenError(f"{self.name} is a recording. Send to another folder.")
        for group in in_short_groups(records, lambda record: len(record.value)):
            with transaction(self._database):
                now_ms = int(time.time() * 1000)
                self._append([(record, now_ms) for record in group])

    def _append(self, timed: Sequence[tuple[Record, int]]) -> None:
        padding = _PADDING_BYTES if self.is_queue else 0
        self._database.executemany(
            "INSERT INTO records VALUES (?, ?, ?, ?, zeroblob(?), ?)",
            (
                (offset, timestamp_ms, record.key, dump_headers(record), padding, record.value)
                for offset, (record, timestamp_ms) in enumerate(timed, self.end())
            ),
        )
        self._database.execute("UPDATE stream SET next_offset = next_offset + ?", [len(timed)])

    def end(self) -> int:
        """The offset that the next record will get."""
        return int(self._database.execute("SELECT next_offset FROM stream").fetchone()[0])

    def refresh(self) -> bool:
        return False

    def seek(self, positions: Positions) -> Positions:
        self._next = positions.get(0, 0)
        return {0: self._next}

    def read(self, limit: int) -> list[Delivery]:
        with transaction(self._database, write=False):
            erased_to = self._database.execute("SELECT erased_to FROM stream").fetchone()[0]
            deliveries = self._select(self._next, limit)
        if erased_to > self._next:
            first, self._next = self._next, erased_to
            raise RecordsLostError(
                f"Records {first} to {erased_to - 1} of {self.name} were erased unread, by another "
                "trainer or since the home's backup. Send those images again.",
                {0: erased_to},
            )
        self._next = deliveries[-1].offset + 1 if deliveries else self._next
        return deliveries

    def _select(self, start: int, limit: int) -> list[Delivery]:
        rows = self._database.execute(
            "SELECT position, timestamp_ms, key, headers, value FROM records"
            " WHERE position >= ? ORDER BY position LIMIT ?",
            [start, limit],
        )
        return [
            Delivery(Record(value, _load_headers(headers), key), 0, offset, timestamp_ms)
            for offset, timestamp_ms, key, headers, value in rows
        ]

    def caught_up(self) -> bool:
        return self._next >= self.end()

    def acknowledge(self, positions: Positions) -> None:
        if self.is_queue and positions:
            with transaction(self._database):
                self._database.execute("DELETE FROM records WHERE position < ?", [positions[0]])
                self._database.execute(
                    "UPDATE stream SET erased_to = max(erased_to, ?)", [positions[0]]
                )

    def expire(self, seconds: float, most: int) -> None:
        """Erases what is older, and all but the newest records, whether read or not."""
        young = self.offsets_at(int(1000 * (time.time() - seconds)))[0]
        held = self.held()[0]
        if (start := max(young, held.stop - most)) > held.start:
            self.acknowledge({0: start})

    def held(self) -> dict[int, range]:
        query = "SELECT erased_to, next_offset FROM stream"
        return {0: range(*self._database.execute(query).fetchone())}

    def offsets_at(self, timestamp_ms: int) -> Positions:
        query = "SELECT min(position) FROM records WHERE timestamp_ms >= ?"
        first = self._database.execute(query, [timestamp_ms]).fetchone()[0]
        return {0: self.end() if first is None else first}

    def between(self, partition: int, offsets: range) -> Iterator[Delivery]:
        position = offsets.start
        while position < offsets.stop and (found := self._select(position, _RECORDS_PER_READ)):
            yield from (each for each in found if each.offset < offsets.stop)
            position = found[-1].offset + 1

    def close(self) -> None:
        self._database.close()


def in_short_groups(items: Iterable[Item], size_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Short transactions let a trainer read during a long write, and lose little when cut off."""
    group: list[Item] = []
    size, since = 0, time.monotonic()
    for item in items:
        group.append(item)
        size += size_of(item) + _PADDING_BYTES
        if size > _BYTES_PER_WRITE or time.monotonic() - since > _SECONDS_PER_WRITE:
            yield group
            group, size, since = [], 0, time.monotonic()
    if group:
        yield group


def _prepare(folder: Path, create: Kind | None) -> None:
    if folder.is_file():
        raise OnceseenError(f"{folder} is a file. A stream is a folder or kafka://host:port/topic.")
    if any(not entry.name.startswith((".", FILE_NAME, "lost+found")) for entry in folder.glob("*")):
        raise OnceseenError(
            f"{folder} holds other files and is not a stream. Name a new folder for a stream; "
            "to learn a folder of photos, use 'onceseen learn'."
        )
    if create is None:
        raise OnceseenError(f"There is no stream in {folder}. 'onceseen send --to' makes one.")
    make_folder(folder)


def _schema(kind: Kind | None) -> list[str]:
    of_recordings = [
        "CREATE TABLE source (id TEXT, name TEXT, start TEXT)",
        "CREATE TABLE origins (position INTEGER PRIMARY KEY, partition INTEGER,"
        " source_offset INTEGER, checksum INTEGER)",
    ]
    return [
        *(of_recordings if kind == "recording" else []),
        "CREATE TABLE stream (id TEXT, kind TEXT, next_offset INTEGER, erased_to INTEGER)",
        f"INSERT INTO stream VALUES ('{uuid.uuid4().hex}', '{kind or 'queue'}', 0, 0)",
        "CREATE TABLE records (position INTEGER PRIMARY KEY, timestamp_ms INTEGER, key BLOB,"
        " headers TEXT, padding BLOB, value BLOB)",
    ]


def dump_headers(record: Record) -> str:
    return json.dumps([(k, value.decode(errors="surrogateescape")) for k, value in record.headers])


def _load_headers(text: str) -> tuple[tuple[str, bytes], ...]:
    return tuple((k, value.encode(errors="surrogateescape")) for k, value in json.loads(text))
