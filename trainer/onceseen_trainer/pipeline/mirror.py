"""Keeping a bucket or a folder equal to the home's own store."""

import re
import sqlite3
import threading
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING

from onceseen_protocol.errors import DamagedFileError, OnceseenError
from onceseen_protocol.files import FileRef, is_intact, write_atomically
from onceseen_protocol.models import open_store
from onceseen_protocol.models.http_store import HttpStore
from onceseen_protocol.models.manifest import Pointer
from onceseen_protocol.models.store import (
    POINTER,
    STABLE,
    Entry,
    FolderStore,
    file_name,
    manifest_name,
    read_file,
    read_pointer,
    read_release,
    signature_name,
    versions_in,
)
from onceseen_protocol.parallel import in_background
from onceseen_protocol.progress import log
from onceseen_trainer.home.home import Home
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.pipeline.settle import just_replaced

if TYPE_CHECKING:
    from onceseen_protocol.models.s3_store import S3Store

# As `publish_to`, it makes a home forget where it published.
_NOWHERE = "none"

_SECONDS_BETWEEN_LOOKS = 0.25
_LONGEST_PAUSE_SECONDS = 30
# Someone may empty the bucket while no new version comes.
_SECONDS_BETWEEN_CHECKS = 300
# The bucket may hold other things too.
_OURS = re.compile(r"versions/\d{6,}\.(json|sig)|files/[0-9a-f]{64}\.onnx")
# In the home: the version and the destination of the last copy that was finished.
_MIRRORED = "mirrored"

Listing = Mapping[str, Entry]


def destination_of(settings: TrainerSettings) -> "FolderStore | S3Store | None":
    if not settings.publish_to or settings.publish_to.lower() == _NOWHERE:
        return None
    store = open_store(settings.publish_to, settings)
    if isinstance(store, HttpStore):
        raise OnceseenError(
            "A trainer publishes to a folder or to s3://bucket/folder. "
            "An S3 server's own address goes in s3_endpoint."
        )
    return FolderStore(store.root.resolve()) if isinstance(store, FolderStore) else store


def mirror_of(home: Home, settings: TrainerSettings) -> "Mirror | None":
    target = destination_of(settings)
    return Mirror(home, target, settings.keep_seconds) if target else None


def is_mirrored(home: Home, location: str) -> bool:
    """As far as the home knows. It asks nobody, so it needs no keys and no network."""
    if not (version := home.versions.newest()):
        return True
    with suppress(FileNotFoundError):
        return (home.path / _MIRRORED).read_bytes() == _receipt(
            version, home.versions.stable(), location
        )
    return False


def _receipt(version: int, stable: int | None, location: str) -> bytes:
    return f"{version} {location!a} {stable or ''}".strip().encode()


class Mirror:
    """Learning never waits for it."""

    def __init__(self, home: Home, target: "FolderStore | S3Store", keep_seconds: float) -> None:
        self._home = home
        self._source = home.store
        self._target = target
        self._keep_seconds = keep_seconds

    def is_behind(self) -> bool:
        return not is_mirrored(self._home, self._target.location)

    def publish_or_raise(self) -> None:
        if problem := self._attempt():
            message = f"{problem}. Nothing is lost: once that is mended, the next run publishes."
            self._home.faults.report("publish", message, quietly=True)
            raise OnceseenError(message)

    def running(self) -> AbstractContextManager[None]:
        return in_background(self._follow, patience=3)

    def _follow(self, stop: threading.Event) -> None:
        tried, next_try, pause = None, 0.0, 0.0
        while not stop.wait(_SECONDS_BETWEEN_LOOKS):
            offered = None
            with suppress(OSError):
                # The folder changes when the store is mended, too.
                root = self._source.root
                changed = (folder.stat().st_mtime_ns for folder in (root, root / "versions"))
                offered = (root / POINTER).read_bytes(), *changed
            if offered == tried and time.monotonic() < next_try:
                continue
            if problem := self._attempt():
                message = f"{problem}. The trainer keeps learning, and publishes when it can."
                self._home.faults.report("publish", message)
                pause = min(max(2 * pause, 1), _LONGEST_PAUSE_SECONDS)
            else:
                pause = 0
            tried, next_try = offered, time.monotonic() + (pause or _SECONDS_BETWEEN_CHECKS)

    def _attempt(self) -> str | None:
        """Gives what went wrong."""
        try:
            self._publish()
        except OnceseenError as error:
            return str(error).rstrip(".")
        except sqlite3.Error as error:
            return f"Cannot read {self._home.path}: {error}"
        except OSError as error:
            return f"Cannot publish to {self._target.location}: {error.strerror or error}"
        self._home.faults.clear("publish")
        return None

    def look_ahead(self) -> None:
        """Before anything is learned, so that a restored home takes no number that is in use."""
        with suppress(OnceseenError, OSError):
            self.check_destination()

    def check_destination(self) -> None:
        self._check(self._target.listing(), read_pointer(self._source))

    def _publish(self) -> None:
        there = self._target.listing()
        stable = read_pointer(self._source, STABLE)
        pointer, here = read_pointer(self._source), self._source.listing()
        self._check(there, pointer)
        if pointer is None:
            return
        self._copy(pointer.version, there)
        # First, or a node that waits for it would take the newest version meanwhile.
        if stable:
            self._copy(stable.version, self._target.listing())
            self._point(STABLE, stable)
        if self._point(POINTER, pointer):
            log.info("Version %d is in %s", pointer.version, self._target.location)
        # After the pointer, so that this has any purge that its version made. A database
        # connection serves one thread.
        with Home(self._home.path) as home:
            purged, kept = home.versions.purged(), {*home.versions.restorable(), *versions_in(here)}
        if pointer.version in purged:
            return
        # Nodes may be pinned to the others.
        for version in sorted(kept - purged):
            if version < pointer.version and manifest_name(version) not in there:
                # It may have been pruned just now.
                with suppress(DamagedFileError, FileNotFoundError):
                    self._copy(version, self._target.listing())
        self._prune(kept, purged)
        self._note(
            _receipt(pointer.version, stable.version if stable else None, self._target.location)
        )

    def _point(self, name: str, pointer: Pointer) -> bool:
        if is_new := self._bytes_there(name) != (data := pointer.model_dump_json().encode()):
            self._target.put(name, data)
        return is_new

    def _note(self, receipt: bytes) -> None:
        """Not atomic, since one that is cut short only has the copy checked again."""
        path = self._home.path / _MIRRORED
        if not path.exists() or path.read_bytes() != receipt:
            path.write_bytes(receipt)

    def _check(self, there: Listing, pointer: Pointer | None) -> None:
        """A manifest that can be read is never replaced by another."""
        location, newest = self._target.location, None
        for version in reversed(versions_in(there)):
            with suppress(DamagedFileError):
                newest = read_release(self._target, version)
                break
        if newest.manifest.home_id != self._home.id if newest else self._bytes_there(POINTER):
            raise OnceseenError(
                f"{location} holds another home's models. Publish to another folder, "
                f"or delete its {POINTER}, versions/ and files/"
            )
        if not newest or newest.pointer == pointer:
            return
        if (version := newest.manifest.version) >= (pointer.version if pointer else 0):
            write_atomically(self._home.ahead_file, [str(version).encode()])
            if pointer:
                raise OnceseenError(
                    f"{location} has a version {version} that the home lacks, as after a restore. "
                    "The next batch publishes under a higher number, and so does "
                    f"'onceseen rollback {pointer.version}'"
                )

    def _copy(self, version: int, there: Listing) -> None:
        """The manifest goes last, so that it never names a missing file."""
        root = self._source.root
        for file in read_release(self._source, version).manifest.files:
            if not self._is_there(file, there):
                for _ in read_file(self._source, file):
                    pass
                self._target.put(file_name(file), root / file_name(file))
        # A new key signs the current version again.
        for name in (signature_name(version), manifest_name(version)):
            if (root / name).exists() and self._bytes_there(name) != (root / name).read_bytes():
                self._target.put(name, root / name)

    def _is_there(self, file: FileRef, there: Listing) -> bool:
        """A bucket checks what it stores, and a disk does not."""
        name = file_name(file)
        if isinstance(self._target, FolderStore):
            return is_intact(self._target.root / name, file)
        return name in there and there[name].size == file.size

    def _bytes_there(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return b"".join(self._target.chunks(name))
        return None

    def _prune(self, versions: set[int], purged: set[int]) -> None:
        """The destination may have got a version late, so it has its own clock."""
        there, kept = self._target.listing(), set()
        for version in (versions | just_replaced(versions_in(there), self._keep_seconds)) - purged:
            kept |= {manifest_name(version), signature_name(version)}
            for store in (self._source, self._target):
                with suppress(DamagedFileError):
                    kept.update(map(file_name, read_release(store, version).manifest.files))
                    break
        doomed = sorted(filter(_OURS.fullmatch, there.keys() - kept))
        for folder in ("versions/", "files/"):
            if names := [name for name in doomed if name.startswith(folder)]:
                self._target.delete(names)
        if isinstance(self._target, FolderStore):
            self._target.delete_partial_files()
