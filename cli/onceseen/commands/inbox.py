"""The commands that deal with what nodes did not know."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from onceseen import options
from onceseen.api.operating import operations_for, status_of
from onceseen.commands.app import app, examples
from onceseen.commands.changing import exit_if_held
from onceseen.output.tables import print_outcome
from onceseen.output.terminal import print_table, say
from onceseen.settings import HOME, with_settings
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.files import write_atomically
from onceseen_protocol.text import counted
from onceseen_trainer.home import inbox
from onceseen_trainer.pipeline.settings import TrainerSettings

commands = Typer(no_args_is_help=True, epilog=examples("inbox list", "inbox name 12 Mango"))
app.add_typer(commands, name="inbox", help="Name or dismiss the photos that nodes did not know.")

_SAVED = "sighting-"

Group = Annotated[
    str,
    Argument(
        metavar="GROUP",
        help="A group's number, which means all the photos that it holds now. Or a folder that "
        "'inbox save' wrote, which means only the photos that are still in that folder.",
    ),
]
Without = Annotated[
    list[int] | None,
    Option(
        metavar="PHOTO",
        help="Leave out the photo with this number. Repeat the flag for more photos.",
    ),
]


@commands.command("list", epilog=examples("inbox list", "inbox list --json"))
@with_settings(*HOME)
def list_groups(settings: TrainerSettings, as_json: options.Json = False) -> None:
    """List the groups of photos that wait in the inbox.

    Group 0 holds the photos that belong to no group.
    """
    groups = operations_for(settings).groups(settings)
    if as_json:
        print(json.dumps([group.model_dump(mode="json") for group in groups]))
    elif groups:
        print_table(["Group", "Photos", "Most like", "Last seen"], map(_row, groups))
    else:
        say("The inbox is empty. Nodes fill it when they and the trainer are given --unknowns.")


@commands.command(epilog=examples("inbox save 12 --out look/"))
@with_settings(*HOME)
def save(
    settings: TrainerSettings,
    group: Group,
    out: Annotated[Path, Option(metavar="FOLDER", help="The folder to copy the photos to.")],
) -> None:
    """Copy a group's photos to a folder.

    You can look at them there, delete any that do not belong, and then name the folder.
    """
    members = _members(group, None, operations_for(settings).groups(settings))
    for number, image in operations_for(settings).sighting_images(settings, members).items():
        write_atomically(out / f"{_SAVED}{number}.jpg", [image])
    say(f"Saved {counted(len(members), 'photo')} in {out}. These copies do not expire.")


@commands.command(epilog=examples("inbox name 12 Mango", "inbox name look/ Mango"))
@with_settings(*HOME)
def name(
    settings: TrainerSettings,
    group: Group,
    label: Annotated[
        str, Argument(metavar="CLASS", help="The class that they show, which may be new or known.")
    ],
    without: Without = None,
) -> None:
    """Learn a group's photos as the class that you name."""
    _teach(settings, partial(_members, group, without), label)


@commands.command(epilog=examples("inbox confirm 12"))
@with_settings(*HOME)
def confirm(settings: TrainerSettings, group: Group, without: Without = None) -> None:
    """Learn a group's photos as the class that the inbox suggests.

    The inbox makes a suggestion when a newer version recognises the photos.
    """
    groups = operations_for(settings).groups(settings)
    members = _members(group, without, groups)
    label, *others = {g.suggestion for g in groups if set(members) & {*g.sightings}} or [None]
    if others or not label:
        raise OnceseenError(f"There is no one suggestion for {group}. Use 'onceseen inbox name'.")
    _teach(settings, lambda _: members, label)


def _teach(
    settings: TrainerSettings, choose: Callable[[list[inbox.Group]], list[int]], label: str
) -> None:
    before = operations_for(settings).held(settings)
    say(operations_for(settings).decide(settings, choose, label))
    print_outcome(status := status_of(settings))
    exit_if_held(status, before)


@commands.command(epilog=examples("inbox dismiss 12"))
@with_settings(*HOME)
def dismiss(settings: TrainerSettings, group: Group, without: Without = None) -> None:
    """Delete a group's photos without learning them."""
    say(operations_for(settings).decide(settings, partial(_members, group, without), None))


def _members(group: str, without: list[int] | None, groups: list[inbox.Group]) -> list[int]:
    members = {str(each.number): each.sightings for each in groups}.get(group)
    if not group.isdecimal():
        saved = Path(group).glob(f"{_SAVED}*.jpg")
        members = [int(n) for file in saved if (n := file.stem.removeprefix(_SAVED)).isdecimal()]
    if not members:
        raise OnceseenError(f"There is no group {group} now. See 'onceseen inbox list'.")
    for stray in set(without or ()).difference(members):
        raise OnceseenError(f"Group {group} has no photo {stray}.")
    return [each for each in members if each not in (without or ())]


def _row(group: inbox.Group) -> list[str | int]:
    seen = f"{group.last_seen_at.astimezone():%Y-%m-%d %H:%M}"
    like = f"{group.suggestion}: confirm it" if group.suggestion else ", ".join(group.nearest)
    return [str(group.number), len(group.sightings), like, seen]
