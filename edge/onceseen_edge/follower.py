"""Following a store: pull, verify, load, warm, and only then swap."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.models.manifest import Pointer
from onceseen_protocol.models.runtime import Model, OnnxEncoder, OnnxHead
from onceseen_protocol.models.store import (
    FolderStore,
    Release,
    Store,
    file_name,
    read_pointer,
    read_release,
    read_verified,
)
from onceseen_protocol.progress import log
from onceseen_protocol.text import counted


class NoModelError(OnceseenError):
    """The store has published nothing yet."""


class Follower:
    """Keeps a copy of the last good version, so that a node can start with its store away."""

    def __init__(self, store: Store, cache_dir: Path, threads: int, keep_copy: bool = True) -> None:
        self.store = store
        self.model: Model | None = None
        self.swaps = 0
        self.failures = 0
        self._threads = threads
        self._pointer: Pointer | None = None
        self._swapping = threading.Lock()
        place = str(store.root.resolve()) if isinstance(store, FolderStore) else store.location
        name = hashlib.sha256(ascii(place).encode()).hexdigest()[:16]
        in_place = isinstance(store, FolderStore) and not keep_copy
        self._copy = None if in_place else FolderStore(cache_dir / "stores" / name)

    def refresh(self) -> bool:
        """Says whether the model changed. On an error, the model stays as it was."""
        return self._follow(self.store)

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
        reported, wait = None, 0.0
        while not stop.wait(wait):
            wait = seconds
            try:
                if self.refresh():
                    self._announce()
                reported = None
            except (OnceseenError, OSError) as error:
                waiting = isinstance(error, NoModelError) and self.model is None
                self.failures += not waiting
                if str(error) == reported:
                    continue
                reported = str(error)
                if waiting:
                    log.info("Waiting for the first model in %s", self.store.location)
                    continue
                self._fall_back()
                state = (
                    f"Serving version {self.model.manifest.version}" if self.model else "Waiting"
                )
                log.warning("%s. %s, and trying again.", reported.rstrip("."), state)

    def _fall_back(self) -> None:
        if self.model is None and self._copy:
            try:
                self._follow(self._copy)
            except NoModelError:
                pass
            except (OnceseenError, OSError) as error:
                log.warning("The saved copy of the last model is unusable too: %s", error)

    def _announce(self) -> None:
        assert self.model
        manifest = self.model.manifest
        log.info(
            "Serving version %d (%s)", manifest.version, counted(len(manifest.labels), "class")
        )

    def _follow(self, source: Store) -> bool:
        with self._swapping:
            pointer = read_pointer(source)
            if pointer is None:
                raise NoModelError(f"There is no model in {source.location}.")
            if pointer == self._pointer:
                return False
            release = read_release(source, pointer)
            if self._copy:
                model = self._load_through(self._copy, source, release)
            else:
                assert isinstance(source, FolderStore)
                model = self._load(source, release)
            # Requests under way keep the model that they started with.
            self.model, self._pointer = model, pointer
            self.swaps += 1
            return True

    def _load_through(self, copy: FolderStore, source: Store, release: Release) -> Model:
        manifest = release.manifest
        files = [manifest.encoder.cpu_file, manifest.head]
        copy.root.mkdir(parents=True, exist_ok=True)
        with FileLock(copy.root / "lock"):
            for file in files:
                copy.add_file(file, read_verified(source, file_name(file), file), recheck=True)
            model = self._load(copy, release)
            copy.publish(release)
            copy.keep_only(manifest.version, files)
        return model

    def _load(self, folder: FolderStore, release: Release) -> Model:
        manifest = release.manifest
        encoder_file = manifest.encoder.cpu_file
        if self.model and self.model.manifest.encoder.cpu_file == encoder_file:
            encoder = self.model.encoder
        else:
            for _ in read_verified(folder, file_name(encoder_file), encoder_file):
                pass
            encoder = OnnxEncoder(folder.root / file_name(encoder_file), self._threads)
        head = OnnxHead(b"".join(read_verified(folder, file_name(manifest.head), manifest.head)))
        model = Model(manifest, encoder, head)
        try:
            model.classify(np.full(manifest.preprocessing.shape, 127, np.uint8))
        except Exception as error:  # ONNX Runtime's errors share no other base class.
            raise OnceseenError(f"Version {manifest.version} does not run ({error})") from error
        return model
