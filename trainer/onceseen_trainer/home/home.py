"""Opening a home, locking it, and committing to it."""

import uuid
from contextlib import AbstractContextManager
from pathlib import Path

from onceseen_protocol.database import open_database, transaction
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.files import locked
from onceseen_protocol.models.store import FolderStore
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.state import State, Update

FORMAT_VERSION = 1
DATABASE = "home.db"
AWAITING_SECOND_CLASS = (
    "Waiting for training images of two classes: a new network cannot learn from one alone."
)


class HomeBusyError(OnceseenError):
    """Another trainer runs on this home."""


def _schema() -> list[str]:
    return [
        "CREATE TABLE home (id TEXT NOT NULL, state TEXT)",
        f"INSERT INTO home (id) VALUES ('{uuid.uuid4().hex}')",
        """CREATE TABLE positions (
            stream TEXT, partition INTEGER, next_offset INTEGER,
            PRIMARY KEY (stream, partition))""",
        # Batches that are not committed yet. `closed` is their turn to be learned.
        """CREATE TABLE batches (
            id INTEGER PRIMARY KEY AUTOINCREMENT, stream TEXT, name TEXT,
            received INTEGER DEFAULT 0, expected INTEGER, spooled INTEGER DEFAULT 0,
            partition INTEGER, timestamp_ms INTEGER, closed INTEGER, positions TEXT)""",
        """CREATE TABLE images (
            hash BLOB PRIMARY KEY, label TEXT, split TEXT, batch INTEGER, slot INTEGER
            ) WITHOUT ROWID""",
        "CREATE INDEX images_by_batch ON images (batch, slot)",
        "CREATE TABLE updates (version INTEGER PRIMARY KEY, batch INTEGER, summary TEXT)",
        "CREATE TABLE outcomes (outcome TEXT PRIMARY KEY, records INTEGER)",
        "CREATE TABLE skipped (id INTEGER PRIMARY KEY, position TEXT, source TEXT, reason TEXT)",
    ]


class Home:
    def __init__(self, path: Path, create: bool = False) -> None:
        if not (path / DATABASE).exists():
            _prepare(path, create)
        self.path = path
        self.queue_folder = path / "stream"
        self.spool_folder = path / "spool"
        self.losses_folder = path / "losses"
        self.blobs = Blobs(path / "state")
        self.store = FolderStore(path / "models")
        self.database = open_database(path / DATABASE, FORMAT_VERSION, _schema())
        self.id: str = self.database.execute("SELECT id FROM home").fetchone()[0]

    def close(self) -> None:
        self.database.close()

    def locked(self) -> AbstractContextManager[None]:
        busy = f"Another trainer is running on {self.path}. Stop it, or choose another --home."
        return locked(self.path / "lock", HomeBusyError(busy))

    def state(self) -> State | None:
        """None until the home has its learning settings and its encoder."""
        text = self.database.execute("SELECT state FROM home").fetchone()[0]
        return State.model_validate_json(text) if text else None

    def positions(self) -> dict[str, dict[int, int]]:
        positions: dict[str, dict[int, int]] = {}
        for stream, partition, offset in self.database.execute("SELECT * FROM positions"):
            positions.setdefault(stream, {})[partition] = offset
        return positions

    def has_learned_up_to(self, stream: str, offset: int) -> bool:
        """Or has taken it all, and can do no more for now."""
        with transaction(self.database, write=False):
            waiting = self.database.execute("SELECT 1 FROM batches WHERE stream = ?", [stream])
            settled = not waiting.fetchall() or self.awaits_second_class()
            return settled and self.positions().get(stream, {}).get(0, 0) >= offset

    def awaits_second_class(self) -> bool:
        state = self.state()
        if not (state and state.classes_needed):
            return False
        query = "SELECT count(DISTINCT CASE split WHEN 'train' THEN label END), count(closed)"
        query += " FROM images JOIN batches ON batch = id"
        classes, closed = self.database.execute(query).fetchone()
        return bool(closed and classes < state.classes_needed)

    def commit(self, state: State, batch: int | None = None, update: Update | None = None) -> None:
        """One transaction swaps the batch for the state that has learned it. The stream positions
        are in the same database, so each record is either in the state or in a waiting batch."""
        with transaction(self.database):
            self.database.execute("UPDATE home SET state = ?", [state.model_dump_json()])
            self.database.execute("DELETE FROM batches WHERE id = ?", [batch])
            if update:
                self.database.execute(
                    "INSERT INTO updates VALUES (?, ?, ?)",
                    [update.version, batch, update.model_dump_json()],
                )
        self.sweep(state)

    def last_update(self) -> tuple[int, Update] | None:
        """With the id of the batch that it learned."""
        query = "SELECT batch, summary FROM updates ORDER BY version DESC LIMIT 1"
        row = self.database.execute(query).fetchone()
        return (row["batch"], Update.model_validate_json(row["summary"])) if row else None

    def sweep(self, state: State) -> None:
        """Deletes committed batches' images, and whatever an interrupted update left behind."""
        self._sweep_spool()
        self.blobs.keep_only(state.files())

    def discard(self, batch: int) -> None:
        """Drops a waiting batch without learning it here."""
        self.database.execute("DELETE FROM batches WHERE id = ?", [batch])
        self._sweep_spool()

    def _sweep_spool(self) -> None:
        waiting = {str(row["id"]) for row in self.database.execute("SELECT id FROM batches")}
        for path in self.spool_folder.glob("*"):
            if path.stem not in waiting:
                path.unlink()

    def next_version(self, state: State) -> int:
        """A home restored from a backup may be behind its store."""
        release = state.release
        return max(release.manifest.version if release else 0, self.store.highest_version()) + 1

    def publish(self, state: State, recheck: bool = False) -> None:
        """Safe to repeat, so a restart finishes a publication that was cut short."""
        release = state.release
        if release is None or self.store.highest_version() > release.manifest.version:
            return
        for file in (
            *(variant.file for variant in release.manifest.encoder.variants),
            release.manifest.head,
        ):
            self.store.add_file(file, self.blobs.chunks(file), recheck)
        self.store.publish(release)


def _prepare(path: Path, create: bool) -> None:
    if not create:
        raise OnceseenError(
            f"There is no trainer home in {path}. Name one with --home, or make one with "
            "'onceseen learn'."
        )
    if path.is_file():
        raise OnceseenError(f"{path} is a file. A home is a folder.")
    # The trainer deletes what it does not know from these two.
    if any(path.glob("state/*")) or any(path.glob("spool/*")):
        raise OnceseenError(
            f"{path} has files in state/ or spool/, and no {DATABASE}. "
            "Restore it from a backup, or choose another --home."
        )
    path.mkdir(parents=True, exist_ok=True)
