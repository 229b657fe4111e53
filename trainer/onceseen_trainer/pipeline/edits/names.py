"""What a typed name stands for, once the edits that wait are done."""

import difflib
from collections.abc import Collection, Iterable
from typing import get_args

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.text import Spellings, clean_name
from onceseen_trainer.home.commands import Command, Edit
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.state import Setup
from onceseen_trainer.learners.scores import KnownClass
from onceseen_trainer.pipeline.settings import Policy

NO_CLASS_LEFT = "That would leave no class to answer with. Teach another first, or delete the home."


def good_label(setup: Setup, classes: Iterable[KnownClass]) -> str:
    """For flaws, the label of good parts as it is called now."""
    good = setup.learning.good
    return next((known.name for known in classes if good in known.aliases), good)


def no_good_left(good: str) -> str:
    return f"A home needs photos of good parts, labelled '{good}', and would have none."


def check_left(home: Home, served: Collection[str]) -> None:
    """Given the classes that an edit would leave to answer with."""
    if not served:
        raise OnceseenError(NO_CLASS_LEFT)
    setup, classes = home.setup(), home.state().classes
    if (
        setup
        and setup.learning.task == "flaws"
        and (good := good_label(setup, classes)) not in served
    ):
        raise OnceseenError(no_good_left(good))


def typed_name(name: str) -> str:
    try:
        return clean_name(name, "name")
    except OnceseenError as error:
        raise OnceseenError(f"That cannot be a class: {error}.") from None


def waiting_edits(home: Home) -> list[Command]:
    in_batches = (batch.command for batch in home.batches.ready())
    commands = [*filter(None, in_batches), *home.commands.pending().values()]
    return [each for each in commands if each.action in get_args(Edit)]


def names_to_be(home: Home) -> tuple[list[str], list[str]]:
    """Of the classes, and of the probes, once the edits that wait are done."""
    state = home.state()
    classes, measured = [known.name for known in state.classes], list(state.probes)
    for edit in filter(lambda edit: edit.regroups, waiting_edits(home)):
        classes, measured = labels_after(edit, classes), labels_after(edit, measured)
    return classes, measured


def class_meant(home: Home, typed: str) -> str:
    """Someone who types 'kiwi' for new photos means the class Kiwi."""
    named = (each.name for each in home.commands.pending().values() if each.action == "name")
    names, aliases = {*names_to_be(home)[0], *home.spool.labels(), *named}, home.state().aliases
    name = Spellings([*names, *aliases]).meant(typed_name(typed))
    if name in names or name in aliases:
        return aliases.get(name, name)
    if alike := sorted(each for each in names if each.casefold() == name.casefold()):
        return alike[0]
    setup = home.setup()
    most = Policy().model_copy(update=setup.policy if setup else {}).max_classes
    if len(names) >= most:
        raise OnceseenError(f"'{name}' would be one class more than max_classes, {most:,}.")
    return name


def check_known(name: str, names: Collection[str], where: str = "") -> None:
    if name not in names:
        folded = {each.casefold(): each for each in names}
        similar = difflib.get_close_matches(name.casefold(), folded, n=1)
        hint = f" Did you mean '{folded[similar[0]]}'?" if similar else ""
        raise OnceseenError(f"There is no class '{name}'{where}.{hint}")


def labels_after(edit: Command, labels: Collection[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(edit.renamed, labels))))
