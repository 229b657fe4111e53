"""The commands that decide on a lesson that is held back or has failed, or go back to a version."""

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
    Argument(
        metavar="BATCH",
        min=1,
        max=MAX_COUNT,
        help="The lesson's number, which 'onceseen status' shows. You can leave it out if only "
        "one lesson waits.",
    ),
]


@app.command(epilog=examples("accept", "accept 12"))
@with_settings(*HOME)
def accept(settings: TrainerSettings, batch: Batch = None) -> None:
    """Publish a lesson that the release gate holds back."""
    change(Command(action="accept", number=batch), settings)


@app.command(epilog=examples("discard", "discard 12"))
@with_settings(*HOME)
def discard(settings: TrainerSettings, batch: Batch = None) -> None:
    """Drop a lesson that is held back, or one that failed."""
    change(Command(action="discard", number=batch), settings)


@app.command(epilog=examples("retry"))
@with_settings(*HOME)
def retry(settings: TrainerSettings) -> None:
    """Try again to learn the lessons that failed."""
    change(Command(action="retry"), settings)


@app.command(epilog=examples("rollback", "rollback 7"))
@with_settings(*HOME)
def rollback(
    settings: TrainerSettings,
    version: Annotated[
        int | None,
        Argument(
            metavar="VERSION",
            min=1,
            max=MAX_COUNT,
            help="The version to go back to. By default it is the one before the last lesson.",
        ),
    ] = None,
) -> None:
    """Take the home and its nodes back to an earlier version."""
    change(Command(action="rollback", number=version), settings)


@app.command(epilog=examples("keep 7", "keep 7 --undo"))
@with_settings(*HOME)
def keep(
    settings: TrainerSettings,
    version: Annotated[
        int, Argument(metavar="VERSION", min=1, max=MAX_COUNT, help="The version to keep.")
    ],
    undo: Annotated[
        bool, Option("--undo", help="Stop keeping it, so that it can be pruned again.")
    ] = False,
) -> None:
    """Keep a version when the other old ones are pruned.

    Do this for any version that a node is pinned to.
    """
    change(Command(action="unkeep" if undo else "keep", number=version), settings)
