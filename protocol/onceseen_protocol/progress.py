"""The log and the progress bars, both on stderr."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from onceseen_protocol.text import printable

Item = TypeVar("Item")

log = logging.getLogger("onceseen")
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
# In a process with several models, the one that this thread works for.
_model = ContextVar("model", default="")


@contextmanager
def working_for(model: str) -> Iterator[None]:
    """Its name leads each line of the log, also from the background work that starts meanwhile."""
    before = _model.set(model)
    try:
        yield
    finally:
        _model.reset(before)


def _with_its_model(record: logging.LogRecord) -> bool:
    if model := _model.get():
        record.msg = f"{model}: {record.msg}"
        record.facts = getattr(record, "facts", {}) | {"model": model}
    return True


log.addFilter(_with_its_model)


def track(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Draws a bar only for a person: on a terminal, in a program that shows our log."""
    if _model.get() or not (stderr.is_terminal and log.isEnabledFor(logging.INFO)):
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
