"""Whether a change to a class makes sense."""

from collections.abc import Collection, Mapping

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.text import Spellings, plain_name
from onceseen_trainer.home.commands import Command
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.state import State
from onceseen_trainer.pipeline.edits.names import (
    check_known,
    check_left,
    labels_after,
    names_to_be,
    typed_name,
    waiting_edits,
)
from onceseen_trainer.pipeline.edits.purge import versions_holding

# Every node reads all the classes' metadata with each version.
_METADATA_BYTES = 1000


def regrouping(home: Home, typed: Command) -> Command:
    classes, measured = names_to_be(home)
    names = Spellings([*classes, *measured])
    name, into = names.meant(typed_name(typed.name)), None
    if typed.action != "forget":
        into = names.meant(typed_name(typed.into or ""))
        # A class may be given its plain spelling.
        into = plain_name(into) if typed.action == "rename" and into == name else into
    edit = Command(action=typed.action, name=name, into=into, purge=typed.purge and not into)
    for batch in home.batches.all() if edit.purge else ():
        if (batch.is_held or batch.failure) and home.spool.has_label(batch.id, name):
            raise OnceseenError(
                f"Nothing is purged: photos of '{name}' still wait in batch {batch.id}. Accept or "
                "discard that first. See 'onceseen status'."
            )
    if edit not in waiting_edits(home):
        if edit.purge and versions_holding(home, name) - home.versions.purged():
            measured.append(name)
        check_regrouping(edit, classes, measured)
        if typed.action != "rename":
            check_left(home, _served_besides(name, home.state()))
    return edit


def class_edit(home: Home, typed: Command) -> Command:
    state, names = home.state(), names_to_be(home)[0]
    check_known(name := Spellings(names).meant(typed_name(typed.name)), names)
    known = next((each for each in state.classes if each.name == name), None)
    pairs = {key.strip(): value.strip() for key, value in typed.pairs.items()}
    edit = Command(action=typed.action, name=name, pairs=pairs if typed.action == "set" else {})
    if typed.action in ("alias", "unalias"):
        alias = Spellings([*names, *state.aliases]).meant(typed_name(typed.into or ""))
        edit = edit.model_copy(update={"into": alias})
        if typed.action == "alias":
            check_alias(edit, state)
        elif state.aliases.get(alias) != name:
            raise OnceseenError(f"'{alias}' is not an alias of '{name}'.")
    if typed.action == "set":
        _check_metadata(pairs, known.metadata if known else {})
    if typed.action == "pause":
        check_left(home, _served_besides(name, state))
    return edit


def _served_besides(name: str, state: State) -> list[str]:
    return [known.name for known in state.classes if not known.paused and known.name != name]


def check_alias(edit: Command, state: State) -> None:
    if edit.into in (*state.probes, *(known.name for known in state.classes)):
        raise OnceseenError(
            f"There is a class '{edit.into}'. To make the two one, use 'onceseen classes merge'."
        )
    if (owner := state.aliases.get(edit.into or "", edit.name)) != edit.name:
        raise OnceseenError(f"'{edit.into}' is an alias of '{owner}'. Remove that first.")


def _check_metadata(pairs: Mapping[str, str], before: Mapping[str, str]) -> None:
    if not pairs or "" in pairs:
        raise OnceseenError("Give each value with its key, as in sku=4011.")
    try:
        size = sum(len(f"{k}{v}".encode()) for k, v in {**before, **pairs}.items() if v)
    except UnicodeEncodeError:
        raise OnceseenError("Metadata must be UTF-8 text.") from None
    if size > _METADATA_BYTES:
        raise OnceseenError(f"A class's keys and values may take {_METADATA_BYTES:,} bytes in all.")


def check_regrouping(edit: Command, classes: Collection[str], measured: Collection[str]) -> None:
    """A label that has only eval images may be edited too: it is often a misspelling."""
    check_known(edit.name, [*classes, *measured])
    if edit.name == edit.into:
        raise OnceseenError(f"Both names are '{edit.name}', so there is nothing to {edit.action}.")
    if edit.action == "rename" and edit.into in classes:
        raise OnceseenError(
            f"There is a class '{edit.into}' already. Choose another name, or merge the two."
        )
    if edit.action == "merge":
        check_known(edit.into or "", classes)
    if not labels_after(edit, classes):
        raise OnceseenError(
            f"'{edit.name}' is the only class, and a model needs one. Teach another first, or "
            "delete the home."
        )
