"""The commands that take a mistake out of the model, and keep everything else."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from onceseen import options
from onceseen.api.operating import operations_for, status_of
from onceseen.commands.app import app, examples
from onceseen.commands.changing import change
from onceseen.output.lessons import print_lessons
from onceseen.output.tables import print_outcome
from onceseen.output.terminal import say
from onceseen.settings import HOME, with_settings
from onceseen_protocol.settings import MAX_COUNT
from onceseen_trainer.home.commands import Command
from onceseen_trainer.pipeline.edits.names import typed_name
from onceseen_trainer.pipeline.settings import TrainerSettings

lessons = Typer(no_args_is_help=True, epilog=examples("lessons list", "lessons undo 7"))
app.add_typer(lessons, name="lessons", help="List, undo or relabel the lessons that were learned.")

Lesson = Annotated[
    int,
    Argument(
        metavar="ID",
        min=1,
        max=MAX_COUNT,
        help="The lesson's id, which 'onceseen lessons list' shows.",
    ),
]


@lessons.command("list", epilog=examples("lessons list", "lessons list --json"))
@with_settings(*HOME)
def list_lessons(settings: TrainerSettings, as_json: options.Json = False) -> None:
    """List the lessons that the model is made of."""
    found = operations_for(settings).lessons(settings)
    if as_json:
        print(json.dumps([lesson.model_dump(mode="json") for lesson in found]))
    else:
        print_lessons(found)


@lessons.command(
    epilog=examples(
        "lessons undo 7", "lessons undo 7 --class Kiwi", "lessons undo --source feedback:till-3"
    )
)
@with_settings(*HOME)
def undo(
    settings: TrainerSettings,
    lesson: Annotated[
        int | None,
        Argument(
            metavar="ID",
            min=1,
            max=MAX_COUNT,
            help="The lesson's id, which 'onceseen lessons list' shows.",
        ),
    ] = None,
    source: Annotated[
        str | None,
        Option(
            "--source",
            metavar="SOURCE",
            help="In place of ID, undo every lesson from this source, author or site.",
        ),
    ] = None,
    name: Annotated[
        str | None,
        Option("--class", metavar="NAME", help="Take out only the photos of this class."),
    ] = None,
) -> None:
    """Take out one lesson, and keep all the later ones."""
    # An empty name must not stand for the whole lesson.
    only = "" if name is None else typed_name(name)
    change(Command(action="undo", number=lesson, name=only, source=source or ""), settings)


@lessons.command(
    epilog=examples("lessons relabel 7 Lime=Kiwi", "lessons relabel 7 Lime=Kiwi Kiwi=Lime")
)
@with_settings(*HOME)
def relabel(
    settings: TrainerSettings,
    lesson: Lesson,
    pairs: Annotated[
        list[str],
        Argument(
            metavar="OLD=NEW...",
            help="Each wrong label with the right one. All pairs apply at once, so two labels "
            "can be swapped.",
        ),
    ],
) -> None:
    """Move one lesson's photos to other classes."""
    own = [
        name
        for each in operations_for(settings).lessons(settings)
        if each.id == lesson
        for name in each.classes
    ]
    labels = options.pairs_in(pairs, "Lime=Kiwi", own)
    change(Command(action="relabel", number=lesson, pairs=labels), settings)


@app.command(epilog=examples("unlearn photos/Kiwi/7.jpg", "unlearn to-erase/ --purge"))
@with_settings(*HOME)
def unlearn(
    settings: TrainerSettings,
    paths: Annotated[
        list[Path],
        Argument(
            metavar="PATH...",
            help="The very files that were learned, or folders of them. An altered copy counts "
            "as another photo.",
        ),
    ],
    purge: Annotated[
        bool, Option("--purge", help="Delete every earlier version too. That cannot be undone.")
    ] = False,
) -> None:
    """Take single photos out of the model."""
    say(operations_for(settings).unlearn(settings, paths, purge))
    print_outcome(status_of(settings))
