"""Following a store: pull, verify, load, warm, and only then swap."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from filelock import FileLock

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.files import make_folder
from onceseen_protocol.models import open_store
from onceseen_protocol.models.manifest import Pointer
from onceseen_protocol.models.runtime import Model, OnnxEncoder, OnnxHead
from onceseen_protocol.models.signatures import PublicKey
from onceseen_protocol.models.store import (
    FolderStore,
    Release,
    Store,
    file_name,
    read_file,
    read_pointer,
    read_release,
)
from onceseen_protocol.progress import log
from onceseen_protocol.settings import Settings
from onceseen_protocol.text import counted

_MOST_POLLS_SKIPPED = 256


class NoModelError(OnceseenError):
    """The store has published nothing yet."""


class Follower:
    """Keeps a copy of the last good version, so that a node can start with its store away."""

    def __init__(self, settings: Settings, keep_copy: bool = True) -> None:
        self.store = store = open_store(settings)
        self.model: Model | None = None
        self.swaps = 0
        self.failures = 0
        self.failing = False
        self._threads = settings.threads
        self._pin = settings.pin_version
        self._key = PublicKey(settings.public_key_file) if settings.public_key_file else None
        self._pointer: Pointer | None = None
        self._swapping = threading.Lock()
        place = str(store.root.resolve()) if isinstance(store, FolderStore) else store.location
        name = hashlib.sha256(ascii(place).encode()).hexdigest()[:16]
        in_place = isinstance(store, FolderStore) and not keep_copy
        self._copy = None if in_place else FolderStore(settings.cache_dir / "stores" / name)

    def refresh(self) -> bool:
        """Says whether the model changed. On an error, the model stays as it was."""
        return self._follow(self.store, _wanted(self.store, self._pin))

    @contextmanager
    def following(self, poll_seconds: float) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._poll, args=(stop, poll_seconds), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(timeout=5)

    def _poll(self, stop: threading.Event, seconds: float) -> None:
        # A store that hangs must not delay the first answer.
        self._start_from_copy()
        reported, wait, polls = None, 0.0, 0
        wanted: Pointer | int | None = None
        while not stop.wait(wait):
            wait = seconds
            try:
                # After an outage, the same version deserves a try at once.
                before, wanted = wanted, None
                wanted = _wanted(self.store, self._pin)
                polls = polls + 1 if self.failing and wanted == before else 1
                # A bad version is downloaded again ever more rarely: at polls 1, 2, 4, 8...
                if polls.bit_count() > 1 and polls % _MOST_POLLS_SKIPPED:
                    continue
                if self._follow(self.store, wanted):
                    self._announce()
                reported, self.failing = None, False
            except Exception as error:  # Whatever a store does, the node must keep following it.
                waiting = isinstance(error, NoModelError) and self.model is None
                self.failing = not waiting
                self.failures += self.failing
                if waiting and str(error) != reported:
                    log.info("Waiting for the first model in %s", self.store.location)
                elif not waiting:
                    self._start_from_copy(even_if_unpinned=True)
                    if str(error) != reported:
                        self._warn(error)
                reported = str(error)

    def _warn(self, error: Exception) -> None:
        state = f"Serving version {self.model.manifest.version}" if self.model else "Waiting"
        log.warning("%s. %s, and trying again.", str(error).rstrip("."), state)

    def _start_from_copy(self, even_if_unpinned: bool = False) -> None:
        """A pin may be there to avoid the copy's version, so that serves only as a last resort."""
        if self.model or not self._copy:
            return
        try:
            self._follow(self._copy, _wanted(self._copy, None if even_if_unpinned else self._pin))
            self._announce()
        except (OnceseenError, OSError, MemoryError) as error:
            if not (isinstance(error, NoModelError) or even_if_unpinned or self._pin):
                log.warning("The saved copy of the last model is unusable: %s", error)

    def _announce(self) -> None:
        assert self.model
        manifest = self.model.manifest
        log.info(
            "Serving version %d (%s)", manifest.version, counted(len(manifest.labels), "class")
        )

    def _follow(self, source: Store, wanted: Pointer | int) -> bool:
        with self._swapping:
            if self._pointer and wanted in (self._pointer, self._pointer.version):
                return False
            release = read_release(source, wanted, self._key)
            if self._key and isinstance(wanted, Pointer):
                self._refuse_older(release.manifest.version)
            if self._copy:
                model = self._load_through(self._copy, source, release)
            else:
                assert isinstance(source, FolderStore)
                model = self._load(source, release)
            # Requests under way keep the model that they started with.
            self.model, self._pointer = model, release.pointer
            self.swaps += 1
            return True

    def _refuse_older(self, version: int) -> None:
        """An old signature is still a good one, so whoever holds the store could bring it back."""
        newest = self.model.manifest.version if self.model else 0
        if self._copy and not newest:
            newest = self._copy.highest_version()
        if version < newest:
            forget = f"delete {self._copy.root} and " if self._copy else ""
            raise OnceseenError(
                f"The store offers version {version}, and this node has had {newest}. "
                f"If the store was restored from a backup, {forget}start again"
            )

    def _load_through(self, copy: FolderStore, source: Store, release: Release) -> Model:
        manifest = release.manifest
        files = [manifest.encoder.cpu_file, manifest.head]
        make_folder(copy.root)
        with FileLock(copy.root / "lock"):
            if self.model:
                # Versions that did not load have left their files.
                copy.keep_only(copy.versions(), [*self.model.manifest.files, *files])
            for file in files:
                copy.add_file(file, read_file(source, file), recheck=True)
            model = self._load(copy, release)
            copy.publish(release)
            copy.keep_only([manifest.version], files)
        return model

    def _load(self, folder: FolderStore, release: Release) -> Model:
        manifest = release.manifest
        encoder_file = manifest.encoder.cpu_file
        if self.model and self.model.manifest.encoder.cpu_file == encoder_file:
            encoder = self.model.encoder
        else:
            for _ in read_file(folder, encoder_file):
                pass
            encoder = OnnxEncoder(folder.root / file_name(encoder_file), self._threads)
        head = OnnxHead(b"".join(read_file(folder, manifest.head)))
        model = Model(manifest, encoder, head)
        try:
            model.classify(np.full(manifest.preprocessing.shape, 127, np.uint8))
        except Exception as error:  # ONNX Runtime's errors share no other base class.
            raise OnceseenError(f"Version {manifest.version} does not run ({error})") from error
        return model


def _wanted(store: Store, pin: int | None) -> Pointer | int:
    if wanted := pin or read_pointer(store):
        return wanted
    raise NoModelError(f"There is no model in {store.location}.")
