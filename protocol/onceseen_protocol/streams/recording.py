"""A folder stream that is never erased, and knows where each record came from."""

import hashlib
import sqlite3
import zlib
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path

from onceseen_protocol.database import transaction
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.streams.folder import FolderStream, dump_headers, in_short_groups
from onceseen_protocol.streams.interface import Delivery, History


class Recording(FolderStream):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, create="recording")
        if self.is_queue:
            self.close()
            raise OnceseenError(f"{folder} is a queue, not a recording. Record to another folder.")

    def source(self) -> sqlite3.Row | None:
        """The `id` and `name` of the recorded stream, and the `start` that was asked for."""
        row: sqlite3.Row | None = self._database.execute("SELECT * FROM source").fetchone()
        return row if self.end() else None

    def set_source(self, stream: History, start: str | None) -> None:
        with transaction(self._database):
            self._database.execute("DELETE FROM source")
            self._database.execute(
                "INSERT INTO source VALUES (?, ?, ?)",
                [stream.id, stream.name.encode(errors="replace").decode(), start],
            )

    def source_positions(self) -> dict[int, int]:
        query = "SELECT partition, max(source_offset) + 1 FROM origins GROUP BY partition"
        return dict(self._database.execute(query).fetchall())

    def add(self, deliveries: Iterable[Delivery]) -> None:
        for group in in_short_groups(deliveries, lambda each: len(each.record.value)):
            with transaction(self._database):
                self._database.executemany(
                    "INSERT INTO origins VALUES (?, ?, ?, ?)",
                    [
                        (position, each.partition, each.offset, _checksum(each))
                        for position, each in enumerate(group, self.end())
                    ],
                )
                self._append([(each.record, each.timestamp_ms) for each in group])

    def fingerprint(self, records: int) -> str:
        """Of the first records. It is the same for every recording of them."""
        query = "SELECT checksum FROM origins WHERE position < ? ORDER BY position"
        digest = hashlib.sha256()
        for (checksum,) in self._database.execute(query, [records]):
            digest.update(b"%d " % checksum)
        return digest.hexdigest()

    def first_damaged(self) -> int | None:
        """The offset of the first record that is lost or altered."""
        position = 0
        try:
            with transaction(self._database, write=False):
                end = self.end()
                checksums = self._database.execute("SELECT checksum FROM origins ORDER BY position")
                for delivery, row in zip_longest(self.between(0, range(end)), checksums):
                    if not (delivery and row) or row[0] != _checksum(delivery):
                        return position
                    position += 1
        except (sqlite3.DatabaseError, ValueError, TypeError):
            return position
        return None if position == end else position


def _checksum(delivery: Delivery) -> int:
    record = delivery.record
    beside_value = f"{delivery.timestamp_ms} {(record.key or b'').hex()} {dump_headers(record)}"
    return zlib.crc32(record.value, zlib.crc32(beside_value.encode()))
