"""Dealing with what nodes did not know. Photos go by their numbers, as in `Group.sightings`."""

import operator
from collections.abc import Collection
from typing import Any

from onceseen.api.arguments import Label, Location, class_name, settings_from
from onceseen.api.operating import operations_for, status_of
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.progress import log
from onceseen_trainer.home.inbox import Group
from onceseen_trainer.service.status import Status


def inbox(home: Location | None = None, **given: Any) -> list[Group]:
    """The groups of photos that wait for a person."""
    settings = settings_from(home=home, **given)
    return operations_for(settings).groups(settings)


def inbox_images(
    sightings: Collection[int], home: Location | None = None, **given: Any
) -> dict[int, bytes]:
    """The JPEG files of those that are still there."""
    settings = settings_from(home=home, **given)
    return operations_for(settings).sighting_images(settings, _numbers(sightings))


def inbox_name(
    sightings: Collection[int], label: Label, home: Location | None = None, **given: Any
) -> Status:
    """Learns the photos as a new class or a known one."""
    return _decide(sightings, class_name(label), home=home, **given)


def inbox_dismiss(sightings: Collection[int], home: Location | None = None, **given: Any) -> Status:
    """Deletes the photos."""
    return _decide(sightings, None, home=home, **given)


def _decide(sightings: Collection[int], name: str | None, **given: Any) -> Status:
    settings = settings_from(**given)
    log.info("%s", operations_for(settings).decide(settings, lambda _: _numbers(sightings), name))
    return status_of(settings)


def _numbers(sightings: Collection[int]) -> list[int]:
    try:
        return list(map(operator.index, sightings))
    except TypeError:
        raise OnceseenError(
            "Give a list of photos' numbers, such as a group's sightings."
        ) from None
