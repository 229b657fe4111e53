"""The commands that decide on a held update, or undo one."""

from typing import Annotated

from typer import Argument, Option

from onceseen.commands.app import app, examples
from onceseen.commands.changing import change
from onceseen.settings import HOME, with_settings
from onceseen_protocol.settings import MAX_COUNT
from onceseen_trainer.home.commands import Command
from onceseen_trainer.pipeline.settings import TrainerSettings

Batch = Annotated[
    int | None,
    Argument(metavar="BATCH", min=1, max=MAX_COUNT, help="Its number, from 'onceseen status'."),
]


@app.command(epilog=examples("accept", "accept 12"))
@with_settings(*HOME)
def accept(settings: TrainerSettings, batch: Batch = None) -> None:
    """Publish an update that is held back."""
    change(Command(action="accept", number=batch), settings)


@app.command(epilog=examples("discard", "discard 12"))
@with_settings(*HOME)
def discard(settings: TrainerSettings, batch: Batch = None) -> None:
    """Drop an update that is held back, or a batch that failed."""
    change(Command(action="discard", number=batch), settings)


@app.command(epilog=examples("retry"))
@with_settings(*HOME)
def retry(settings: TrainerSettings) -> None:
    """Try the batches that failed again."""
    change(Command(action="retry"), settings)


@app.command(epilog=examples("rollback", "rollback 7"))
@with_settings(*HOME)
def rollback(
    settings: TrainerSettings,
    version: Annotated[
        int | None,
        Argument(metavar="VERSION", min=1, max=MAX_COUNT, help="Without it, undo the last batch."),
    ] = None,
) -> None:
    """Take the learner and the edge nodes back to an earlier version."""
    change(Command(action="rollback", number=version), settings)


@app.command(epilog=examples("keep 7", "keep 7 --undo"))
@with_settings(*HOME)
def keep(
    settings: TrainerSettings,
    version: Annotated[int, Argument(metavar="VERSION", min=1, max=MAX_COUNT)],
    undo: Annotated[bool, Option("--undo", help="Let it be pruned again.")] = False,
) -> None:
    """Never prune a version, such as one that a node is pinned to."""
    change(Command(action="unkeep" if undo else "keep", number=version), settings)
