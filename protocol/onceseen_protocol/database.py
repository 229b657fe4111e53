"""Versioned SQLite files that leave no trace of deleted rows."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from onceseen_protocol.errors import OnceseenError


def open_database(path: Path, version: int, schema: Sequence[str]) -> sqlite3.Connection:
    """Opens the file, and runs the schema's statements if it is new."""
    try:
        database = sqlite3.connect(path, timeout=60, isolation_level=None)
        database.row_factory = sqlite3.Row
        # The journal stays in the default mode: a write-ahead log would keep erased pages.
        database.execute("PRAGMA secure_delete = ON")
        if _version(database) == 0:
            database.execute("PRAGMA page_size = 4096")
            database.execute("PRAGMA auto_vacuum = FULL")
            with transaction(database):
                if _version(database) == 0:
                    for statement in schema:
                        database.execute(statement)
                    database.execute(f"PRAGMA user_version = {version}")
        found = _version(database)
    except sqlite3.DatabaseError as error:
        raise OnceseenError(f"Cannot open {path}: {error}.") from error
    if found > version:
        database.close()
        raise OnceseenError(
            f"{path} has format {found}, and this Onceseen reads up to {version}. Upgrade Onceseen."
        )
    return database


@contextmanager
def transaction(database: sqlite3.Connection, write: bool = True) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    with database:
        yield


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])
