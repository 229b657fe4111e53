"""A new home stays only if its command gets as far as taking a record."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onceseen_protocol.provisional import provisional, provisional_stream
from onceseen_trainer.home.database import DATABASE
from onceseen_trainer.home.home import Home

_NAMES = [DATABASE, "lock", "faults", "success", "ahead", "state", "spool", "models"]
_NAMES += ["signing-key.pem", "public-key.pem", "scratch"]


@contextmanager
def home_to_work_in(path: Path) -> Iterator[Home]:
    """Opens it, or makes it."""
    had_queue = (path / "stream").exists()

    def is_unused() -> bool:
        with Home(path, create=True) as home:
            return not home.streams.outcomes() and (had_queue or not home.queue_folder.exists())

    with (
        provisional(path, _NAMES, is_unused),
        provisional_stream(path / "stream"),
        Home(path, create=True) as home,
    ):
        yield home
