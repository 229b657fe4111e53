"""Taking a store's version: pull, verify, load, warm, and only then swap."""

import hashlib
import threading
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from filelock import FileLock

from onceseen_edge.loader import Loaded, Loader
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.files import FileRef, make_folder
from onceseen_protocol.models import open_store
from onceseen_protocol.models.manifest import Pointer
from onceseen_protocol.models.providers import CPU
from onceseen_protocol.models.runtime import Model
from onceseen_protocol.models.signatures import PublicKey
from onceseen_protocol.models.store import (
    STABLE,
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

# A pointer, or the version that the node is pinned to.
Wanted = Pointer | int


class NoModelError(OnceseenError):
    """The store has published nothing yet."""


class Follower:
    """Keeps a copy of the last good version, so that a node can start with its store away."""

    def __init__(self, settings: Settings, keep_copy: bool = True) -> None:
        self.store = store = open_store(settings.store, settings)
        self.pin = settings.pin_version
        self.swaps = 0
        self._key = PublicKey(settings.public_key_file) if settings.public_key_file else None
        self._loaded: Loaded | None = None
        self._pointer: Pointer | None = None
        self._swapping = threading.Lock()
        place = str(store.root.resolve()) if isinstance(store, FolderStore) else store.location
        name = hashlib.sha256(ascii(place).encode()).hexdigest()[:16]
        self.folder = settings.cache_dir / "stores" / name
        in_place = isinstance(store, FolderStore) and not keep_copy
        self._copy = None if in_place else FolderStore(self.folder)
        self._loader = Loader(settings, settings.cache_dir / "engines" / name)

    @property
    def model(self) -> Model | None:
        return self._loaded.model if self._loaded else None

    @property
    def fell_back(self) -> bool:
        model = self.model
        return bool(model and self._loader.expects_gpu and model.encoder.provider == CPU)

    def wanted(self) -> Wanted:
        return _wanted(self.store, self.pin)

    def refresh(self, wanted: Wanted | None = None) -> bool:
        """Says whether the model changed. On an error, the model stays as it was."""
        return self._follow(self.store, wanted or self.wanted())

    def start_from_copy(self, as_last_resort: bool) -> bool:
        """A last resort may be a version that the pin is there to avoid, or an encoder that was
        saved for another device."""
        if self.model or not self._copy:
            return False
        wanted, only = _wanted(self._copy, None if as_last_resort else self.pin), None
        if as_last_resort:
            variants = read_release(self._copy, wanted).manifest.encoder.variants
            only = next(filter(self._copy.has, (variant.file for variant in variants)), None)
        return self._follow(self._copy, wanted, only)

    def _follow(self, source: Store, wanted: Wanted, only: FileRef | None = None) -> bool:
        with self._swapping:
            if self._pointer and wanted in (self._pointer, self._pointer.version):
                return False
            release = read_release(source, wanted, self._key)
            if self._key and isinstance(wanted, Pointer):
                self._refuse_older(release.manifest.version)
            if self._copy:
                loaded = self._load_through(self._copy, source, release, only)
            else:
                loaded = self._loader.load(release.manifest, self._in_place, self._loaded)
            # Requests under way keep the model that they started with.
            self._loaded, self._pointer = loaded, release.pointer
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

    def _in_place(self, file: FileRef) -> Path:
        assert isinstance(self.store, FolderStore)
        for _ in read_file(self.store, file):
            pass
        return self.store.root / file_name(file)

    def _load_through(
        self, copy: FolderStore, source: Store, release: Release, only: FileRef | None
    ) -> Loaded:
        def fetch(file: FileRef) -> Path:
            copy.add_file(file, read_file(source, file), recheck=True)
            return copy.root / file_name(file)

        manifest = release.manifest
        make_folder(copy.root)
        with FileLock(copy.root / "lock"):
            if self.model:
                # Versions that did not load have left their files.
                _tidy(copy, copy.versions(), [*self.model.manifest.files, *manifest.files])
            loaded = self._loader.load(manifest, fetch, self._loaded, only)
            # The encoder may be in memory and gone from the copy.
            copy.add_file(
                loaded.encoder_file, read_file(source, loaded.encoder_file), recheck=False
            )
            copy.publish(release)
            _tidy(copy, [manifest.version], [loaded.encoder_file, *manifest.learned_files])
        return loaded


def _tidy(copy: FolderStore, versions: Collection[int], files: list[FileRef]) -> None:
    try:
        copy.keep_only(versions, files)
    except PermissionError as error:
        # Windows keeps a file that any program has open. That is no reason to refuse a version.
        log.warning("Cannot delete %s yet. The next version tries again.", error.filename)


def _wanted(store: Store, pin: int | Literal["stable"] | None) -> Wanted:
    """Until a version is promoted, the stable one is the newest."""
    if wanted := (read_pointer(store, STABLE) if pin == "stable" else pin) or read_pointer(store):
        return wanted
    raise NoModelError(f"There is no model in {store.location}.")
