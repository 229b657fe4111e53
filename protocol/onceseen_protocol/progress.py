"""The log and the progress bars, both on stderr."""

import logging
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from onceseen_protocol.text import printable

Item = TypeVar("Item")

log = logging.getLogger("onceseen")
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Draws a bar only for a person: on a terminal, in a program that shows our log."""
    if not (stderr.is_terminal and log.isEnabledFor(logging.INFO)):
        yield from items
        return
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=stderr,
        transient=True,
        redirect_stdout=False,
    ) as progress:
        yield from progress.track(items, total, description=printable(description))
