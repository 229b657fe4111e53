"""Folders that a command makes, and takes away again if it fails before it has used them."""

import shutil
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from itertools import takewhile
from pathlib import Path

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.files import make_folder
from onceseen_protocol.streams import parse_location
from onceseen_protocol.streams.folder import FILE_NAME, FolderStream
from onceseen_protocol.trainer_client import is_trainer

# The maker's mark. Whoever else comes to the folder deletes it, and so the folder stays.
_MARK = ".provisional-"
# What the maker renames its mark to, so that only one of the two can happen.
_REMOVING = ".removing"
# A maker that was killed while removing never finishes.
_SECONDS_TO_REMOVE = 5


@contextmanager
def provisional(
    folder: Path, names: Sequence[str], is_unused: Callable[[], bool]
) -> Iterator[None]:
    """The names are those that the command may make in the folder. If the first is there already,
    so is the whole. Nothing else is ever deleted."""
    is_shared = keep(folder)
    mark, made, new = folder / f"{_MARK}{uuid.uuid4().hex}", [], []
    # The command itself has better words for a folder that it cannot use.
    with suppress(OSError):
        if not (is_shared or (folder / names[0]).exists()):
            made = missing_folders(folder)
            new = [folder / name for name in names if not (folder / name).exists()]
            make_folder(folder)
            mark.touch()
            if set(folder.glob(f"{_MARK}*")) != {mark} or (folder / names[0]).exists():
                keep(folder)
    try:
        yield
    except Exception:
        with suppress(OSError, OnceseenError, sqlite3.Error):
            if mark.exists() and (not (folder / names[0]).exists() or is_unused()):
                mark.replace(folder / _REMOVING)
                for path in new:
                    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
                (folder / _REMOVING).unlink()
                remove_if_empty(made)
        raise
    finally:
        with suppress(OSError):
            mark.unlink()


def provisional_stream(location: str | Path) -> AbstractContextManager[None]:
    """Does nothing for a topic or a trainer."""
    if is_trainer(str(location)):
        return nullcontext()
    folder = parse_location(location) if isinstance(location, str) else location
    if not isinstance(folder, Path):
        return nullcontext()

    def is_unused() -> bool:
        if not (folder / FILE_NAME).stat().st_size:
            return True
        with closing(FolderStream(folder)) as stream:
            return not stream.end()

    return provisional(folder, [FILE_NAME, ".lock"], is_unused)


def keep(folder: Path) -> bool:
    """From now on no failure removes the folder. Says whether one might have."""
    marks = []
    with suppress(OSError):
        for mark in list(folder.glob(f"{_MARK}*")):
            with suppress(FileNotFoundError):
                mark.unlink()
                marks.append(mark)
        deadline = time.monotonic() + _SECONDS_TO_REMOVE
        while (folder / _REMOVING).exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        (folder / _REMOVING).unlink()
    return bool(marks)


def missing_folders(folder: Path) -> list[Path]:
    """Those that making it would make, the deepest first."""
    return list(takewhile(lambda path: not path.exists(), [folder, *folder.parents]))


def remove_if_empty(folders: Sequence[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
