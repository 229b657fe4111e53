"""Which images the model has learned, by their hashes, now and in each version that is kept."""

from typing import NamedTuple

from onceseen_protocol.records import Split
from onceseen_trainer.home.database import Tables

# A scene counts as an image under this label, and each of its boxes as an image under its own. No
# class can have such a name.
SCENES = " "
# What all boxes teach of their shapes is one large sum, which a lesson keeps under this one.
SHAPES = "  "


class Learned(NamedTuple):
    label: str
    split: Split
    lesson: int


# None takes an image out.
ImageChanges = dict[bytes, Learned | None]

STARTING = "hash BETWEEN ? AND ?"


def span(start: bytes) -> tuple[bytes, bytes]:
    """Of all the hashes that start so."""
    return start, start.ljust(32, b"\xff")


class LearnedImages(Tables):
    def find(self, digest: bytes) -> Learned | None:
        rows = self._database.rows("SELECT label, split, lesson FROM images WHERE hash = ?", digest)
        return Learned(*rows[0]) if rows else None

    def starting_with(self, start: bytes) -> list[bytes]:
        return self._database.column(f"SELECT hash FROM images WHERE {STARTING}", *span(start))

    def was_learned(self, start: bytes) -> bool:
        """By a version that is kept."""
        query = f"SELECT 1 FROM image_history WHERE {STARTING}"
        return bool(self._database.value(query, *span(start)))

    def of_class(self, label: str) -> dict[bytes, Learned]:
        rows = self._database.rows("SELECT * FROM images WHERE label = ?", label)
        return {digest: Learned(*rest) for digest, *rest in rows}

    def of_lesson(self, lesson: int) -> dict[bytes, Learned]:
        rows = self._database.rows("SELECT * FROM images WHERE lesson = ?", lesson)
        return {digest: Learned(*rest) for digest, *rest in rows}

    def of_split(self, split: Split) -> list[bytes]:
        return self._database.column("SELECT hash FROM images WHERE split = ?", split)

    def in_order(self, after: bytes = b"", most: int = -1) -> dict[bytes, Learned]:
        query = "SELECT * FROM images WHERE hash > ? ORDER BY hash LIMIT ?"
        return {digest: Learned(*rest) for digest, *rest in self._database.rows(query, after, most)}

    def last_changed_in(self, digest: bytes) -> int | None:
        """The version, if the one before it is still kept."""
        query = "SELECT max(version) FROM image_history WHERE hash = ?"
        version: int | None = self._database.value(query, digest)
        return version

    def change(self, changes: ImageChanges, version: int | None) -> None:
        """What a version replaces is remembered, for a rollback."""
        run_each, nothing = self._database.run_each, (None, None, None)
        if version:
            before = [(digest, version, *(self.find(digest) or nothing)) for digest in changes]
            run_each("INSERT OR IGNORE INTO image_history VALUES (?, ?, ?, ?, ?)", before)
        run_each("DELETE FROM images WHERE hash = ?", ([d] for d in changes if not changes[d]))
        run_each(
            "REPLACE INTO images VALUES (?, ?, ?, ?)", ((d, *r) for d, r in changes.items() if r)
        )

    def changes_back_to(self, version: int) -> ImageChanges:
        query = "SELECT hash, label, split, lesson, min(version) FROM image_history"
        rows = self._database.rows(f"{query} WHERE version > ? GROUP BY hash", version)
        return {digest: Learned(*row) if row[0] else None for digest, *row, _ in rows}

    def prune(self) -> None:
        """A row serves the versions from the image's change before it up to its own."""
        self._database.run(
            """DELETE FROM image_history WHERE (hash, version) IN (
                SELECT hash, version FROM image_history AS old WHERE NOT EXISTS (
                    SELECT 1 FROM updates WHERE state NOT NULL AND version BETWEEN (
                        SELECT coalesce(max(version), 0) FROM image_history
                        WHERE hash = old.hash AND version < old.version) AND old.version - 1))"""
        )
        self._database.run(
            "DELETE FROM image_history WHERE hash NOT IN (SELECT hash FROM images)"
            " AND hash NOT IN (SELECT hash FROM image_history WHERE label NOT NULL)"
        )
