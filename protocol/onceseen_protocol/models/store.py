"""A model store: immutable files, and one pointer that is written last."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from onceseen_protocol.errors import DamagedFileError, OnceseenError
from onceseen_protocol.files import FileRef, is_intact, read_chunks, verified, write_atomically
from onceseen_protocol.models.manifest import Manifest, Pointer, parse_document
from onceseen_protocol.models.signatures import PublicKey

POINTER = "current.json"
# For the nodes that wait until a version has been promoted.
STABLE = "stable.json"
POINTERS = POINTER, STABLE
_MAX_DOCUMENT_BYTES = 16_000_000
# No ONNX file can be larger.
_MAX_FILE_BYTES = 2**31


def manifest_name(version: int) -> str:
    return f"versions/{version:06d}.json"


def signature_name(version: int) -> str:
    return f"versions/{version:06d}.sig"


def file_name(file: FileRef) -> str:
    return f"files/{file.sha256}.onnx"


class Entry(NamedTuple):
    size: int
    written_at: float


def versions_in(listing: Mapping[str, Entry]) -> dict[int, float]:
    """In order, with the time at which each manifest was written."""
    matches = filter(None, (re.fullmatch(r"versions/(\d+)\.json", name) for name in listing))
    return dict(sorted((int(match[1]), listing[match[0]].written_at) for match in matches))


class Store(Protocol):
    location: str

    def chunks(self, name: str) -> Iterator[bytes]:
        """Raises FileNotFoundError if the store answers and does not have the file."""


@dataclass(frozen=True)
class Release:
    """A manifest with the very bytes that its pointer's digest and its signature cover."""

    manifest: Manifest
    data: bytes
    signature: bytes | None = None

    @classmethod
    def of(cls, manifest: Manifest) -> "Release":
        return cls(manifest, manifest.model_dump_json().encode())

    @property
    def pointer(self) -> Pointer:
        return Pointer(version=self.manifest.version, manifest=FileRef.of(self.data))


def read_pointer(store: Store, name: str = POINTER) -> Pointer | None:
    """None means that nothing is published yet."""
    data = _read_document(store, name)
    return None if data is None else parse_document(Pointer, data, f"{store.location}/{name}")


def read_release(store: Store, wanted: Pointer | int, key: PublicKey | None = None) -> Release:
    """By its pointer or by its version."""
    version = wanted if isinstance(wanted, int) else wanted.version
    name = f"{store.location}/{manifest_name(version)}"
    if (data := _read_document(store, manifest_name(version))) is None:
        raise DamagedFileError(f"{name} is missing")
    if isinstance(wanted, Pointer):
        data = b"".join(verified([data], wanted.manifest, name))
    signature = None
    if key:
        if (signature := _read_document(store, signature_name(version))) is None:
            raise OnceseenError(f"{name} is not signed, and this node has a public key")
        key.check(data, signature, name)
    manifest = parse_document(Manifest, data, name)
    if manifest.version != version:
        raise OnceseenError(f"{name} is the manifest of version {manifest.version}")
    return Release(manifest, data, signature)


def read_file(store: Store, file: FileRef) -> Iterator[bytes]:
    name = f"{store.location}/{file_name(file)}"
    if file.size > _MAX_FILE_BYTES:
        raise OnceseenError(f"{name} is said to be larger than 2 GiB")
    try:
        yield from verified(store.chunks(file_name(file)), file, name)
    except FileNotFoundError:
        raise DamagedFileError(f"{name} is missing") from None


def _read_document(store: Store, name: str) -> bytes | None:
    data = bytearray()
    try:
        for chunk in store.chunks(name):
            data += chunk
            if len(data) > _MAX_DOCUMENT_BYTES:
                raise OnceseenError(f"{store.location}/{name} is too large for a model store")
    except FileNotFoundError:
        return None
    return bytes(data)


class FolderStore:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.location = str(root)

    def chunks(self, name: str) -> Iterator[bytes]:
        return read_chunks(self.root / name)

    def listing(self) -> dict[str, Entry]:
        entries = {}
        for path in (*self.root.glob("files/*"), *self.root.glob("versions/*")):
            with suppress(FileNotFoundError):
                found = path.stat()
                entries[f"{path.parent.name}/{path.name}"] = Entry(found.st_size, found.st_mtime)
        return entries

    def put(self, name: str, source: Path | bytes) -> None:
        chunks = [source] if isinstance(source, bytes) else read_chunks(source)
        write_atomically(self.root / name, chunks)

    def delete(self, names: Sequence[str]) -> None:
        for name in names:
            (self.root / name).unlink(missing_ok=True)

    def has(self, file: FileRef) -> bool:
        path = self.root / file_name(file)
        return path.exists() and path.stat().st_size == file.size

    def add_file(self, file: FileRef, chunks: Iterable[bytes], recheck: bool) -> None:
        """Leaves the chunks unread if the file is here already."""
        path = self.root / file_name(file)
        if not (is_intact(path, file) if recheck else self.has(file)):
            write_atomically(path, chunks)

    def publish(self, release: Release) -> None:
        """Makes the release current. Its files must have been added. Safe to repeat."""
        version = release.manifest.version
        for name, data in {
            signature_name(version): release.signature,
            manifest_name(version): release.data,
            POINTER: release.pointer.model_dump_json().encode(),
        }.items():
            if data and not is_intact(self.root / name, FileRef.of(data)):
                write_atomically(self.root / name, [data])

    def keep_only(self, versions: Collection[int], files: Iterable[FileRef]) -> None:
        """Manifests go first, so that none ever names a missing file."""
        names = [*map(manifest_name, versions), *map(signature_name, versions)]
        kept = {self.root / name for name in (*names, *map(file_name, files))}
        for pattern in ("versions/*.json", "versions/*", "files/*"):
            for path in set(self.root.glob(pattern)) - kept:
                path.unlink()
        self.delete_partial_files()

    def delete_partial_files(self) -> None:
        """Those of a writer that was killed. No other may be at work."""
        for folder in (self.root, self.root / "files", self.root / "versions"):
            for path in folder.glob(".*.partial"):
                path.unlink()

    def versions(self) -> list[int]:
        names = (path.stem for path in self.root.glob("versions/*.json"))
        return sorted(int(name) for name in names if name.isdecimal())

    def highest_version(self) -> int:
        return max(self.versions(), default=0)
