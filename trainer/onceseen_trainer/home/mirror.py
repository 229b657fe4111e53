"""Keeping a bucket or a folder equal to the home's own store."""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from onceseen_protocol.errors import DamagedFileError, OnceseenError
from onceseen_protocol.files import write_atomically
from onceseen_protocol.models import open_store
from onceseen_protocol.models.http_store import HttpStore
from onceseen_protocol.models.manifest import Pointer
from onceseen_protocol.models.store import (
    POINTER,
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
from onceseen_protocol.progress import log
from onceseen_protocol.settings import Settings
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.versions import just_replaced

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

Listing = Mapping[str, Entry]


def destination_of(settings: Settings) -> "FolderStore | S3Store | None":
    if not settings.publish_to or settings.publish_to.lower() == _NOWHERE:
        return None
    store = open_store(settings.publish_to, settings)
    if isinstance(store, HttpStore):
        raise OnceseenError(
            "A trainer publishes to a folder or to s3://bucket/folder. "
            "An S3 server's own address goes in s3_endpoint."
        )
    return FolderStore(store.root.resolve()) if isinstance(store, FolderStore) else store


def mirror_of(home: Home, settings: Settings) -> "Mirror | None":
    target = destination_of(settings)
    return Mirror(home, target, settings.keep_seconds) if target else None


class Mirror:
    """Learning never waits for it. It uses the home's files and not its database."""

    def __init__(self, home: Home, target: "FolderStore | S3Store", keep_seconds: float) -> None:
        self._home = home
        self._source = home.store
        self._target = target
        self._keep_seconds = keep_seconds

    def publish_or_raise(self) -> None:
        if problem := self._attempt():
            message = f"{problem}. Nothing is lost, and the next run publishes it."
            self._home.faults.report("publish", message, quietly=True)
            raise OnceseenError(message)

    @contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._follow, args=[stop], daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(timeout=3)

    def _follow(self, stop: threading.Event) -> None:
        tried, next_try, pause = None, 0.0, 0.0
        while not stop.wait(_SECONDS_BETWEEN_LOOKS):
            offered = None
            with suppress(OSError):
                offered = (self._source.root / POINTER).read_bytes()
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
        except OSError as error:
            return f"Cannot publish to {self._target.location}: {error.strerror or error}"
        self._home.faults.clear("publish")
        return None

    def _publish(self) -> None:
        there, before = self._target.listing(), read_pointer(self._target)
        pointer, here = read_pointer(self._source), self._source.listing()
        if before:
            self._check_overwriting(before, pointer)
        if pointer is None:
            return
        self._copy(pointer.version, there)
        if pointer != before:
            self._target.put(POINTER, pointer.model_dump_json().encode())
            log.info("Version %d is in %s", pointer.version, self._target.location)
        # Nodes may be pinned to the others.
        for version in versions_in(here):
            if version < pointer.version and manifest_name(version) not in there:
                # It may have been pruned just now.
                with suppress(DamagedFileError, FileNotFoundError):
                    self._copy(version, self._target.listing())
        self._prune(here, self._target.listing())

    def _check_overwriting(self, before: Pointer, pointer: Pointer | None) -> None:
        location = self._target.location
        with suppress(DamagedFileError):
            if read_release(self._target, before.version).manifest.home_id != self._home.id:
                raise OnceseenError(
                    f"{location} holds another home's models. Publish to another folder, "
                    f"or delete its {POINTER}, versions/ and files/"
                )
        if before.version > (pointer.version if pointer else 0):
            write_atomically(self._home.ahead_file, [str(before.version).encode()])
            if pointer:
                raise OnceseenError(
                    f"{location} has version {before.version} and the home only {pointer.version}, "
                    "as after a restore. The next batch publishes under a higher number, and so "
                    f"does 'onceseen rollback {pointer.version}'"
                )

    def _copy(self, version: int, there: Listing) -> None:
        """The manifest goes last, so that it never names a missing file."""
        root = self._source.root
        for file in read_release(self._source, version).manifest.files:
            name = file_name(file)
            if name not in there or there[name].size != file.size:
                for _ in read_file(self._source, file):
                    pass
                self._target.put(name, root / name)
        # A new key, or a restored home, gives other bytes under the same name.
        for name in (signature_name(version), manifest_name(version)):
            if (root / name).exists() and not (name in there and self._is_same(name)):
                self._target.put(name, root / name)

    def _is_same(self, name: str) -> bool:
        return b"".join(self._target.chunks(name)) == b"".join(self._source.chunks(name))

    def _prune(self, here: Listing, there: Listing) -> None:
        """The destination may have got a version late, so it has its own clock."""
        kept = set(here)
        for version in just_replaced(versions_in(there), self._keep_seconds):
            if manifest_name(version) not in here:
                kept |= {manifest_name(version), signature_name(version)}
                with suppress(DamagedFileError):
                    kept.update(map(file_name, read_release(self._target, version).manifest.files))
        doomed = sorted(filter(_OURS.fullmatch, there.keys() - kept))
        for folder in ("versions/", "files/"):
            if names := [name for name in doomed if name.startswith(folder)]:
                self._target.delete(names)
