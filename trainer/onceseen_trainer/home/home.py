"""Opening a home, locking it, and committing to it."""

import json
import math
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout
from pydantic import JsonValue

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.files import locked, make_folder
from onceseen_protocol.models.store import POINTER, STABLE, FolderStore, read_pointer
from onceseen_protocol.streams.folder import FolderStream
from onceseen_trainer.home.batches import Batches
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.commands import Commands
from onceseen_trainer.home.database import DATABASE, Database
from onceseen_trainer.home.faults import Faults
from onceseen_trainer.home.images import ImageChanges, LearnedImages
from onceseen_trainer.home.inbox import Inbox
from onceseen_trainer.home.lessons import Lessons
from onceseen_trainer.home.spool import Spool
from onceseen_trainer.home.state import Setup, State, Update
from onceseen_trainer.home.streams import Streams
from onceseen_trainer.home.versions import Versions

# Flash memory wears with each write.
_SECONDS_BETWEEN_MARKS = 10


class HomeBusyError(OnceseenError):
    """Another trainer runs on this home."""


class Home:
    def __init__(self, path: Path, create: bool = False) -> None:
        if not (path / DATABASE).exists() or not (path / DATABASE).stat().st_size:
            _prepare(path, create)
        self.path = path
        self.queue_folder, self.losses_folder = path / "stream", path / "losses"
        self.blobs, self.faults = Blobs(path / "state"), Faults(path / "faults")
        self.store = FolderStore(path / "models")
        # The highest version in the store that `publish_to` names, if that was ahead of the home.
        self.ahead_file = path / "ahead"
        self.public_key_file = path / "public-key.pem"
        self._marked_at = -math.inf
        self._parsed: tuple[str | None, State] = None, State()
        self._database = database = Database(path / DATABASE)
        self.id: str = database.value("SELECT id FROM home")
        self.close, self.transaction = database.close, database.transaction
        self.batches, self.spool = Batches(database), Spool(database, path / "spool")
        self.commands, self.versions = Commands(database), Versions(database)
        self.images, self.streams = LearnedImages(database), Streams(database)
        self.inbox, self.lessons = Inbox(database), Lessons(database)

    def __enter__(self) -> "Home":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def locked(self) -> AbstractContextManager[None]:
        busy = f"Another trainer is running on {self.path}. Stop it, or choose another --home."
        return locked(self.path / "lock", HomeBusyError(busy))

    def setup(self) -> Setup | None:
        """None until the home knows how it will learn."""
        upgraded = "coalesce(json_extract(state, '$.upgrade.setup'), '{}')"
        query = f"SELECT json_patch(setup, {upgraded}) FROM home"
        return next(iter(self._database.parsed(Setup, query)), None)

    def set_up(self, setup: Setup) -> None:
        self._database.run("UPDATE home SET setup = ?", setup.model_dump_json())

    def wanted(self) -> dict[str, JsonValue] | None:
        wanted: dict[str, JsonValue] | None = json.loads(
            self._database.value("SELECT wanted FROM home") or "null"
        )
        return wanted

    def want(self, settings: Mapping[str, JsonValue]) -> None:
        self._database.run("UPDATE home SET wanted = ?", json.dumps(settings))

    def adjust(self, learning: Mapping[str, JsonValue], policy: Mapping[str, JsonValue]) -> None:
        """Changes these learning settings, and replaces the policy."""
        query = "UPDATE home SET setup = json_set(json_patch(setup, ?), '$.policy', json(?))"
        self._database.run(query, json.dumps({"learning": learning}), json.dumps(policy))

    def state(self) -> State:
        """With thousands of classes, parsing it takes far longer than reading it."""
        if (text := self._database.value("SELECT state FROM home")) != self._parsed[0]:
            self._parsed = text, self._database.parse(State, text or "{}")
        return self._parsed[1]

    def queued(self) -> tuple[str, int]:
        """Its queue's id, and the records there that are not read yet. A queue that was never made,
        or only half, holds nothing."""
        with suppress(OnceseenError), closing(FolderStream(self.queue_folder)) as queue:
            read = self.streams.positions().get(queue.id, {}).get(0, 0)
            return queue.id, max(queue.end() - read, 0)
        return "", 0

    def commit(
        self, state: State, batch: int | None, update: Update | None, images: ImageChanges
    ) -> None:
        """Swaps the batch for the state that has learned it. The stream positions are in the same
        database, so each record is either in the state or in a waiting batch."""
        with self.transaction():
            self.restate(state)
            self.images.change(images, version := update.version if update else None)
            if batch and any(row and row.lesson == batch for row in images.values()):
                is_separate = any(lesson.id == batch for lesson in state.lessons)
                self.lessons.add(batch, version, self.queued()[0], is_separate)
            self.lessons.note_combined([lesson.id for lesson in state.lessons], version)
            self.inbox.delete_learned()
            self.spool.take_from_held(batch)
            self.batches.delete(batch)
            if update:
                self.versions.add(update, batch, state)

    def restate(self, state: State) -> None:
        self._database.run("UPDATE home SET state = ?", state.model_dump_json())
        self.batches.outdate_held()

    def sweep(self) -> None:
        """Deletes committed batches' images, and whatever an interrupted update left behind."""
        self.spool.sweep()
        # A command adds its files in the transaction that names them, so none can come between.
        with self.transaction():
            named = {file.sha256 for file in self.state().files()}
            # Looking for the digests is far quicker than parsing every state.
            for (text,) in self._database.run(
                """SELECT state FROM updates UNION ALL SELECT candidate FROM batches
                UNION ALL SELECT edit FROM batches
                UNION ALL SELECT command FROM commands WHERE NOT done"""
            ):
                named.update(re.findall("[0-9a-f]{64}", text or ""))
            self.blobs.keep_only(named)

    def next_version(self) -> int:
        """A home restored from a backup may be behind its store."""
        ahead = int(self.ahead_file.read_text()) if self.ahead_file.exists() else 0
        return max(self.versions.newest(), self.store.highest_version(), ahead) + 1

    def is_published(self) -> bool:
        def offered(name: str) -> int:
            with suppress(OnceseenError, OSError):
                return pointer.version if (pointer := read_pointer(self.store, name)) else 0
            return 0

        wanted = {POINTER: self.versions.newest(), STABLE: self.versions.stable()}
        return all(version <= offered(name) for name, version in wanted.items() if version)

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        """On the home's own disk. What a killed process leaves goes when a trainer next starts."""
        make_folder(folder := self.path / "scratch")
        with TemporaryDirectory(dir=folder) as own, FileLock(Path(own, "lock")):
            yield Path(own)

    def sweep_scratch(self) -> None:
        for lock in self.path.glob("scratch/*/lock"):
            with suppress(Timeout, OSError):
                FileLock(lock).acquire(timeout=0).lock.release()
                shutil.rmtree(lock.parent)

    def note_success(self, throttled: bool = True) -> None:
        """The trainer has dealt with a batch, or has found nothing to do, and has no fault."""
        is_due = time.monotonic() - self._marked_at > _SECONDS_BETWEEN_MARKS
        if (is_due or not throttled) and not self.faults.any():
            self._marked_at = time.monotonic()
            with suppress(OSError):
                (self.path / "success").touch()

    def last_success(self) -> datetime | None:
        mark = self.path / "success"
        return datetime.fromtimestamp(mark.stat().st_mtime, timezone.utc) if mark.exists() else None


def _prepare(path: Path, create: bool) -> None:
    # The trainer deletes what it does not know from these two.
    if any(path.glob("state/*")) or any(path.glob("spool/*")):
        raise OnceseenError(
            f"{path} has files in state/ or spool/, and {DATABASE} is missing or empty. "
            "Restore it from a backup, or choose another --home."
        )
    if not create:
        raise OnceseenError(
            f"There is no trainer home in {path}. Name one with --home, or make one with "
            "'onceseen learn'."
        )
    if path.is_file():
        raise OnceseenError(f"{path} is a file. A home is a folder.")
    make_folder(path)
