"""Teaching a home, and looking at what it knows."""

from functools import partial
from typing import Any

from onceseen.api.arguments import Label, Location, reading, settings_from
from onceseen.api.operating import operations_for, status_of
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.extras import require_trainer
from onceseen_trainer.home.lessons import LessonStatus
from onceseen_trainer.learners.catalogue import every_method
from onceseen_trainer.service.status import Status, read_status


def learn(
    folder: Location,
    home: Location | None = None,
    *,
    classes_per_batch: int | None = None,
    label: Label | None = None,
    split: str | None = None,
    layout: str | None = None,
    class_level: int | None = None,
    label_column: str | None = None,
    correct: bool = False,
    **given: Any,
) -> Status:
    """Learns a data set and publishes the model, with or without a running trainer."""
    settings = settings_from(home=home, **given)
    kept, given_as = (
        operations_for(settings).learning_of(settings),
        (layout, class_level, label_column),
    )
    with reading(folder, label, split, *given_as, kept.task, kept.good) as data:
        operations_for(settings).learn(settings, data, classes_per_batch, correct)
    return status_of(settings)


def train(
    stream: Location | None = None,
    home: Location | None = None,
    *,
    once: bool = False,
    **given: Any,
) -> Status:
    """Runs the trainer until it is interrupted or, with `once`, until the stream is drained.
    With `homes`, it gives the status of `model`, or else of the first."""
    settings = settings_from(stream=stream, home=home, **given)
    require_trainer()
    from onceseen_trainer.service.api.app import server_for
    from onceseen_trainer.service.homes import models_of

    models, listens = models_of(settings), settings.port is not None or not once
    models.run(once, partial(server_for, models) if listens else None)
    if not (names := models.names()):
        raise OnceseenError(f"{settings.homes} holds no home, and no record has named a model.")
    chosen = next((name for name in names if name == settings.model), names[0])
    return read_status(models.settings_of(chosen).home)


def status(home: Location | None = None, **given: Any) -> Status:
    """A home's classes, accuracy and forgetting."""
    return status_of(settings_from(home=home, **given))


def lessons(home: Location | None = None, **given: Any) -> list[LessonStatus]:
    """The batches that a home's model is made of, the oldest first."""
    settings = settings_from(home=home, **given)
    return operations_for(settings).lessons(settings)


def methods() -> dict[str, str]:
    """Each way to learn by its name, with a line about it."""
    return {name: method.summary for name, method in every_method().items()}
