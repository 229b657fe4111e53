"""Teaching a home, and looking at what it knows."""

from typing import Any

from onceseen.api.arguments import Label, Location, reading, settings_from
from onceseen_protocol.extras import require_trainer
from onceseen_trainer.home.lessons import LessonStatus
from onceseen_trainer.learners.catalogue import every_method
from onceseen_trainer.service import operations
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
    kept, given_as = operations.learning_of(settings), (layout, class_level, label_column)
    with reading(folder, label, split, *given_as, kept.task, kept.good) as data:
        operations.learn(settings, data, classes_per_batch, correct)
    return read_status(settings.home)


def train(
    stream: Location | None = None,
    home: Location | None = None,
    *,
    once: bool = False,
    **given: Any,
) -> Status:
    """Runs the trainer until it is interrupted or, with `once`, until the stream is drained."""
    settings = settings_from(stream=stream, home=home, **given)
    require_trainer()
    from onceseen_trainer.service import trainer
    from onceseen_trainer.service.console.app import console_app

    trainer.train(settings, once, console_app)
    return read_status(settings.home)


def status(home: Location | None = None, **given: Any) -> Status:
    """A home's classes, accuracy and forgetting."""
    return read_status(settings_from(home=home, **given).home)


def lessons(home: Location | None = None, **given: Any) -> list[LessonStatus]:
    """The batches that a home's model is made of, the oldest first."""
    return operations.lessons(settings_from(home=home, **given))


def methods() -> dict[str, str]:
    """Each way to learn by its name, with a line about it."""
    return {name: method.summary for name, method in every_method().items()}
