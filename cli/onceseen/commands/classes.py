"""The commands that change classes without their images."""

import json
from typing import Annotated

from typer import Argument, Option, Typer

from onceseen import options
from onceseen.api.operating import status_of
from onceseen.commands.app import app, examples
from onceseen.commands.changing import change
from onceseen.output.tables import print_confusions
from onceseen.settings import HOME, with_settings
from onceseen_trainer.home.commands import Command
from onceseen_trainer.pipeline.settings import TrainerSettings

classes = Typer(no_args_is_help=True, epilog=examples("classes list", "classes rename Kiwy Kiwi"))
app.add_typer(
    classes, name="classes", help="List, rename, merge, describe, pause or forget classes."
)

Class = Annotated[str, Argument(metavar="CLASS", help="The name of the class.")]


@classes.command("list", epilog=examples("classes list"))
@with_settings(*HOME)
def list_classes(settings: TrainerSettings, as_json: options.Json = False) -> None:
    """Show what each class is mistaken for, and which need more photos."""
    status = status_of(settings)
    if as_json:
        print(json.dumps([known.model_dump(mode="json") for known in status.classes]))
    else:
        print_confusions(status)


@classes.command(epilog=examples("classes rename Kiwy Kiwi"))
@with_settings(*HOME)
def rename(
    settings: TrainerSettings,
    name: Class,
    new: Annotated[str, Argument(metavar="NAME", help="Its new name.")],
) -> None:
    """Give a class another name."""
    change(Command(action="rename", name=name, into=new), settings)


@classes.command(epilog=examples("classes merge kiwifruit Kiwi"))
@with_settings(*HOME)
def merge(
    settings: TrainerSettings,
    name: Class,
    into: Annotated[
        str, Argument(metavar="INTO", help="The class to merge it into, whose name stays.")
    ],
) -> None:
    """Merge two classes into one."""
    change(Command(action="merge", name=name, into=into), settings)


@classes.command(epilog=examples("classes forget Kiwi", "classes forget Kiwi --purge"))
@with_settings(*HOME)
def forget(
    settings: TrainerSettings,
    name: Class,
    purge: Annotated[
        bool,
        Option(
            "--purge", help="Also delete every version that holds the class. That cannot be undone."
        ),
    ] = False,
) -> None:
    """Take a class out of the model."""
    change(Command(action="forget", name=name, purge=purge), settings)


@classes.command(
    "set", epilog=examples("classes set Kiwi sku=4030 price=0.45", "classes set Kiwi price=")
)
@with_settings(*HOME)
def set_metadata(
    settings: TrainerSettings,
    name: Class,
    pairs: Annotated[
        list[str],
        Argument(
            metavar="KEY=VALUE...", help="The metadata to set. An empty value removes its key."
        ),
    ],
) -> None:
    """Give a class metadata, which comes back in each prediction."""
    change(Command(action="set", name=name, pairs=options.pairs_in(pairs, "sku=4030")), settings)


@classes.command(
    epilog=examples("classes alias Kiwi kiwifruit", "classes alias Kiwi Kiwy --remove")
)
@with_settings(*HOME)
def alias(
    settings: TrainerSettings,
    name: Class,
    other: Annotated[str, Argument(metavar="OTHER", help="Another label for the class.")],
    remove: Annotated[
        bool, Option("--remove", help="Remove the alias, so that OTHER can be a class of its own.")
    ] = False,
) -> None:
    """Learn the photos that are labelled OTHER as this class."""
    change(Command(action="unalias" if remove else "alias", name=name, into=other), settings)


@classes.command(epilog=examples("classes pause Asparagus"))
@with_settings(*HOME)
def pause(settings: TrainerSettings, name: Class) -> None:
    """Stop answering with a class, without forgetting it."""
    change(Command(action="pause", name=name), settings)


@classes.command(epilog=examples("classes resume Asparagus"))
@with_settings(*HOME)
def resume(settings: TrainerSettings, name: Class) -> None:
    """Answer with a paused class again."""
    change(Command(action="resume", name=name), settings)
