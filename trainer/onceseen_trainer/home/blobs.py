"""The files that a state names. They are written before a commit and swept after it."""

import hashlib
import io
import uuid
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

from onceseen_protocol.errors import DamagedFileError
from onceseen_protocol.files import (
    FileRef,
    is_intact,
    make_folder,
    read_chunks,
    sync_to_disk,
    verified,
    write_atomically,
)
from onceseen_trainer.home.intact import is_still_intact


@dataclass(frozen=True)
class Blobs:
    folder: Path

    def add(self, data: bytes) -> FileRef:
        file = FileRef.of(data)
        if not self.has(file):
            write_atomically(self.folder / file.sha256, [data])
        return file

    def draft_path(self) -> Path:
        """Where to write a file that is too large to hold. Unless it is added, it is swept."""
        make_folder(self.folder)
        return self.folder / f".{uuid.uuid4().hex}.partial"

    def add_draft(self, path: Path) -> FileRef:
        digest = hashlib.sha256()
        for chunk in read_chunks(path):
            digest.update(chunk)
        file = FileRef(sha256=digest.hexdigest(), size=path.stat().st_size)
        sync_to_disk(path)
        path.replace(self.folder / file.sha256)
        sync_to_disk(self.folder)
        return file

    def has(self, file: FileRef) -> bool:
        return is_intact(self.folder / file.sha256, file)

    def copy_from(self, source: "Blobs", file: FileRef) -> None:
        write_atomically(self.folder / file.sha256, source.chunks(file))

    def move_from(self, source: "Blobs", file: FileRef) -> None:
        """On one disk. The source may have handed it over already."""
        make_folder(self.folder)
        if (path := source.folder / file.sha256).exists():
            path.replace(self.folder / file.sha256)

    def chunks(self, file: FileRef) -> Iterator[bytes]:
        path = self.folder / file.sha256
        try:
            yield from verified(read_chunks(path), file, path)
        except (FileNotFoundError, DamagedFileError):
            raise _lost(path) from None

    def chunks_if_intact(self, file: FileRef) -> Iterator[bytes]:
        """For a caller that keeps trying: a damaged file is not read again until it changes."""
        if not is_still_intact(path := self.folder / file.sha256, file):
            raise _lost(path)
        return self.chunks(file)

    def read(self, file: FileRef) -> bytes:
        whole = io.BytesIO()
        # Unlike a list of chunks, this gives up its bytes without a copy.
        whole.writelines(self.chunks(file))
        return whole.getvalue()

    def verified_path(self, file: FileRef) -> Path:
        for _ in self.chunks(file):
            pass
        return self.folder / file.sha256

    def keep_only(self, digests: Container[str]) -> None:
        for path in self.folder.glob("*"):
            if path.name not in digests:
                path.unlink()


def _lost(path: Path) -> DamagedFileError:
    return DamagedFileError(
        f"{path} is {'damaged' if path.exists() else 'missing'}. Copy that file back from a "
        "backup, or go back to an earlier version with 'onceseen rollback'."
    )
