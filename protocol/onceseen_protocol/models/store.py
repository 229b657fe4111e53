"""A model store: immutable files, and one pointer that is written last."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import httpx

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.files import FileRef, is_intact, read_chunks, verified, write_atomically
from onceseen_protocol.models.manifest import Manifest, Pointer, parse_document
from onceseen_protocol.text import looks_like_address

POINTER = "current.json"
_MAX_POINTER_BYTES = 1 << 16


def manifest_name(version: int) -> str:
    return f"versions/{version:06d}.json"


def file_name(file: FileRef) -> str:
    return f"files/{file.sha256}.onnx"


class Store(Protocol):
    location: str

    def chunks(self, name: str) -> Iterator[bytes]:
        """Raises FileNotFoundError if the store answers and does not have the file."""


@dataclass(frozen=True)
class Release:
    """A manifest with the very bytes that its pointer's digest covers."""

    manifest: Manifest
    data: bytes

    @classmethod
    def of(cls, manifest: Manifest) -> "Release":
        return cls(manifest, manifest.model_dump_json().encode())

    @property
    def pointer(self) -> Pointer:
        return Pointer(version=self.manifest.version, manifest=FileRef.of(self.data))


def read_pointer(store: Store) -> Pointer | None:
    """None means that nothing is published yet."""
    data = b""
    try:
        for chunk in store.chunks(POINTER):
            data += chunk
            if len(data) > _MAX_POINTER_BYTES:
                break
    except FileNotFoundError:
        return None
    return parse_document(Pointer, data, f"{store.location}/{POINTER}")


def read_release(store: Store, pointer: Pointer) -> Release:
    name = manifest_name(pointer.version)
    data = b"".join(read_verified(store, name, pointer.manifest))
    return Release(parse_document(Manifest, data, f"{store.location}/{name}"), data)


def read_verified(store: Store, name: str, expected: FileRef) -> Iterator[bytes]:
    try:
        yield from verified(store.chunks(name), expected, f"{store.location}/{name}")
    except FileNotFoundError:
        raise OnceseenError(f"{store.location}/{name} is missing") from None


class FolderStore:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.location = str(root)

    def chunks(self, name: str) -> Iterator[bytes]:
        return read_chunks(self.root / name)

    def add_file(self, file: FileRef, chunks: Iterable[bytes], recheck: bool) -> None:
        """Leaves the chunks unread if the file is here already."""
        path = self.root / file_name(file)
        if not (is_intact(path, file) if recheck else path.exists()):
            write_atomically(path, chunks)

    def publish(self, release: Release) -> None:
        """Makes the release current. Its files must have been added. Safe to repeat."""
        write_atomically(self.root / manifest_name(release.manifest.version), [release.data])
        write_atomically(self.root / POINTER, [release.pointer.model_dump_json().encode()])

    def keep_only(self, version: int, files: Iterable[FileRef]) -> None:
        kept = {self.root / name for name in (manifest_name(version), *map(file_name, files))}
        for path in {*self.root.glob("versions/*"), *self.root.glob("files/*")} - kept:
            path.unlink()

    def highest_version(self) -> int:
        names = (path.stem for path in self.root.glob("versions/*.json"))
        return max((int(name) for name in names if name.isdecimal()), default=0)


class HttpStore:
    def __init__(self, url: str) -> None:
        try:
            self._client = httpx.Client(base_url=url, timeout=10, follow_redirects=True)
        except httpx.InvalidURL as error:
            raise OnceseenError(f"The model store's address is not valid: {error}.") from error
        self.location = str(self._client.base_url.copy_with(userinfo=b"")).rstrip("/")

    def chunks(self, name: str) -> Iterator[bytes]:
        # Every other file is immutable, so only the pointer must bypass caches.
        headers = {"Cache-Control": "no-cache"} if name == POINTER else {}
        try:
            with self._client.stream("GET", name, headers=headers) as response:
                if response.status_code == httpx.codes.NOT_FOUND:
                    raise FileNotFoundError(name)
                if not response.is_success:
                    status = f"{response.status_code} {response.reason_phrase}"
                    raise OnceseenError(f"{self.location}/{name} answered {status}")
                yield from response.iter_bytes()
        except httpx.HTTPError as error:
            raise OnceseenError(
                f"Cannot reach the model store at {self.location} ({error})"
            ) from error


def open_store(location: str) -> FolderStore | HttpStore:
    if location.lower().startswith(("http://", "https://")):
        return HttpStore(location)
    if looks_like_address(location):
        raise OnceseenError("A model store is a folder, or an address that starts with http(s)://.")
    root = Path(location).expanduser()
    if root.is_file():
        raise OnceseenError(f"{root} is a file. A model store is a folder, such as HOME/models.")
    # People name the home when they mean its store.
    return FolderStore(root / "models" if (root / "home.db").exists() else root)
