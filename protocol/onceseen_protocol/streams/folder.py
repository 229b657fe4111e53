"""A stream in a folder: one append-only SQLite log."""

import json
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from onceseen_protocol.database import open_database, transaction
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.progress import log
from onceseen_protocol.records import Record
from onceseen_protocol.streams.interface import Delivery, Positions

FORMAT_VERSION = 1
FILE_NAME = "stream.db"

# SQLite wipes freed pages, but leaves stale copies of rows that it moves inside a table page.
# One page of padding pushes every byte of an image onto pages of its own.
_PADDING_BYTES = 4096
_BYTES_PER_WRITE = 4_000_000
_SECONDS_PER_WRITE = 1

Kind = Literal["queue", "recording"]


class FolderStream:
    """A queue erases what its reader has acknowledged. A recording keeps everything."""

    def __init__(self, folder: Path, create: Kind | None = None) -> None:
        if not (folder / FILE_NAME).exists():
            _prepare(folder, create)
        self._database = open_database(folder / FILE_NAME, FORMAT_VERSION, _schema(create))
        stream = self._database.execute("SELECT id, kind FROM stream").fetchone()
        self.id: str = stream["id"]
        self.name = str(folder)
        self._is_queue = stream["kind"] == "queue"
        self._next = 0

    def write(self, records: Iterable[Record]) -> None:
        # Short transactions let a trainer read while a long send is under way.
        pending: list[Record] = []
        size, since = 0, time.monotonic()
        for record in records:
            pending.append(record)
            size += len(record.value) + _PADDING_BYTES
            if size > _BYTES_PER_WRITE or time.monotonic() - since > _SECONDS_PER_WRITE:
                self._append(pending)
                pending, size, since = [], 0, time.monotonic()
        self._append(pending)

    def _append(self, records: list[Record]) -> None:
        padding = _PADDING_BYTES if self._is_queue else 0
        with transaction(self._database):
            now_ms = int(time.time() * 1000)
            self._database.executemany(
                "INSERT INTO records VALUES (?, ?, ?, ?, zeroblob(?), ?)",
                (
                    (offset, now_ms, record.key, _dump_headers(record), padding, record.value)
                    for offset, record in enumerate(records, self.end())
                ),
            )
            self._database.execute(
                "UPDATE stream SET next_offset = next_offset + ?", [len(records)]
            )

    def end(self) -> int:
        """The offset that the next record will get."""
        return int(self._database.execute("SELECT next_offset FROM stream").fetchone()[0])

    def seek(self, positions: Positions) -> None:
        self._next = positions.get(0, 0)

    def read(self, limit: int) -> list[Delivery]:
        with transaction(self._database, write=False):
            erased_to = self._database.execute("SELECT erased_to FROM stream").fetchone()[0]
            rows = self._database.execute(
                "SELECT position, timestamp_ms, key, headers, value FROM records"
                " WHERE position >= ? ORDER BY position LIMIT ?",
                [self._next, limit],
            ).fetchall()
        if erased_to > self._next:
            log.error(
                "Records %d to %d of %s were taken and erased by another trainer. "
                "A queue feeds one home: send those images again.",
                *(self._next, erased_to - 1, self.name),
            )
        self._next = rows[-1]["position"] + 1 if rows else max(self._next, erased_to)
        return [
            Delivery(Record(value, _load_headers(headers), key), 0, offset, timestamp_ms)
            for offset, timestamp_ms, key, headers, value in rows
        ]

    def caught_up(self) -> bool:
        return self._next >= self.end()

    def acknowledge(self, positions: Positions) -> None:
        if self._is_queue and positions:
            with transaction(self._database):
                self._database.execute("DELETE FROM records WHERE position < ?", [positions[0]])
                self._database.execute(
                    "UPDATE stream SET erased_to = max(erased_to, ?)", [positions[0]]
                )

    def close(self) -> None:
        self._database.close()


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
    folder.mkdir(parents=True, exist_ok=True)


def _schema(kind: Kind | None) -> list[str]:
    return [
        "CREATE TABLE stream (id TEXT, kind TEXT, next_offset INTEGER, erased_to INTEGER)",
        f"INSERT INTO stream VALUES ('{uuid.uuid4().hex}', '{kind or 'queue'}', 0, 0)",
        "CREATE TABLE records (position INTEGER PRIMARY KEY, timestamp_ms INTEGER, key BLOB,"
        " headers TEXT, padding BLOB, value BLOB)",
    ]


def _dump_headers(record: Record) -> str:
    return json.dumps([(k, value.decode(errors="surrogateescape")) for k, value in record.headers])


def _load_headers(text: str) -> tuple[tuple[str, bytes], ...]:
    return tuple((k, value.encode(errors="surrogateescape")) for k, value in json.loads(text))
