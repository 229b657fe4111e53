"""The commands that change a home. Each returns once its work is published."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from pydantic import ValidationError

from onceseen.api.arguments import Label, Location, class_name, paths_in, settings_from
from onceseen.api.operating import operations_for, status_of
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.progress import log
from onceseen_trainer.home.commands import Command
from onceseen_trainer.service.rollout import live_tallies, proven_version
from onceseen_trainer.service.status import Status


def undo(
    lesson: int | None = None,
    home: Location | None = None,
    *,
    label: Label | None = None,
    source: str | None = None,
    **given: Any,
) -> Status:
    """Takes out one lesson, one class of it, or all from one source, and keeps all the others."""
    name = "" if label is None else class_name(label)
    return _change(home, given, "undo", lesson, name=name, source=source or "")


def combine(
    homes: Location | Iterable[Location], home: Location | None = None, **given: Any
) -> Status:
    """Makes `home` the sum of these homes, which may also be trainers' addresses."""
    settings = settings_from(home=home, **given)
    sources = [str(each) for each in ([homes] if isinstance(homes, str | PathLike) else homes)]
    log.info("%s", operations_for(settings).combine(settings, sources))
    return status_of(settings)


def promote(
    version: int | None = None,
    home: Location | None = None,
    *,
    prometheus: str | None = None,
    **given: Any,
) -> Status:
    """Gives a version to the nodes that are pinned to stable. With `prometheus`, it does so only if
    the version's live accuracy holds."""
    if prometheus:
        status = status_of(settings := settings_from(home=home, **given))
        tallies = live_tallies(prometheus, status.home_id, settings)
        version, reason = proven_version(status, tallies, version)
        log.info("%s", reason)
        if not version:
            return status
    return _change(home, given, "promote", version)


def relabel(
    lesson: int, labels: Mapping[Label, Label], home: Location | None = None, **given: Any
) -> Status:
    """Gives one lesson's photos other labels. `labels` maps old to new, all at once."""
    if not isinstance(labels, Mapping):
        raise OnceseenError("Give the labels as a dictionary, such as {'Lime': 'Kiwi'}.")
    pairs = {class_name(old): class_name(new) for old, new in labels.items()}
    return _change(home, given, "relabel", lesson, pairs=pairs)


def unlearn(
    paths: Location | Iterable[Location],
    home: Location | None = None,
    *,
    purge: bool = False,
    **given: Any,
) -> Status:
    """Takes these photos out of the model. With `purge`, the earlier versions are deleted."""
    settings = settings_from(home=home, **given)
    log.info("%s", operations_for(settings).unlearn(settings, paths_in(paths), purge))
    return status_of(settings)


def upgrade(
    photos: Location | Iterable[Location], home: Location | None = None, **given: Any
) -> Status:
    """Moves the home to the `preset` or the `encoder` that is given. The photos need no labels."""
    settings = settings_from(home=home, **given)
    operations_for(settings).upgrade(settings, paths_in(photos))
    return status_of(settings)


def accept(batch: int | None = None, home: Location | None = None, **given: Any) -> Status:
    """Publishes an update that the release gate holds back."""
    return _change(home, given, "accept", batch)


def discard(batch: int | None = None, home: Location | None = None, **given: Any) -> Status:
    """Drops a batch that is held back, or that failed."""
    return _change(home, given, "discard", batch)


def retry(home: Location | None = None, **given: Any) -> Status:
    """Tries the batches that failed again."""
    return _change(home, given, "retry")


def rollback(version: int | None = None, home: Location | None = None, **given: Any) -> Status:
    """Goes back to that version, or to the one before the last batch."""
    return _change(home, given, "rollback", version)


def keep(version: int, home: Location | None = None, *, undo: bool = False, **given: Any) -> Status:
    """Spares a version from pruning or, with `undo`, no longer does."""
    return _change(home, given, "unkeep" if undo else "keep", version)


def rename(name: Label, new: Label, home: Location | None = None, **given: Any) -> Status:
    """Gives a class another name."""
    return _change(home, given, "rename", name=class_name(name), into=class_name(new))


def merge(name: Label, into: Label, home: Location | None = None, **given: Any) -> Status:
    """Makes two classes one, under the second name."""
    return _change(home, given, "merge", name=class_name(name), into=class_name(into))


def forget(
    name: Label, home: Location | None = None, *, purge: bool = False, **given: Any
) -> Status:
    """Takes a class out of the model. With `purge`, the versions that hold it are deleted."""
    return _change(home, given, "forget", name=class_name(name), purge=purge)


def set_metadata(
    name: Label, metadata: Mapping[str, object], home: Location | None = None, **given: Any
) -> Status:
    """Values are kept as text. None removes a key."""
    if not isinstance(metadata, Mapping):
        raise OnceseenError("Give the metadata as a dictionary, such as {'sku': '4030'}.")
    pairs = {str(key): "" if value is None else str(value) for key, value in metadata.items()}
    return _change(home, given, "set", name=class_name(name), pairs=pairs)


def alias(
    name: Label, other: Label, home: Location | None = None, *, remove: bool = False, **given: Any
) -> Status:
    """Has photos with the other label learned as this class."""
    action = "unalias" if remove else "alias"
    return _change(home, given, action, name=class_name(name), into=class_name(other))


def pause(name: Label, home: Location | None = None, **given: Any) -> Status:
    """Stops answering with a class, without forgetting it."""
    return _change(home, given, "pause", name=class_name(name))


def resume(name: Label, home: Location | None = None, **given: Any) -> Status:
    """Answers with a paused class again."""
    return _change(home, given, "resume", name=class_name(name))


def _change(
    home: Location | None,
    given: dict[str, Any],
    action: str,
    number: object = None,
    **fields: object,
) -> Status:
    settings = settings_from(home=home, **given)
    try:
        command = Command.model_validate(fields | {"action": action, "number": number})
    except ValidationError:
        raise OnceseenError(
            f"Name a lesson, a batch or a version by its id, and not by {number!r:.40}."
        ) from None
    log.info("%s", operations_for(settings).run(settings, command))
    return status_of(settings)
