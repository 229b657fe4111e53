"""How far an example, a lesson or a command has got, for a caller that does not hold the home."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, Field

from onceseen_protocol.records import Split
from onceseen_trainer.home.batches import WaitingBatch
from onceseen_trainer.home.commands import Given
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.images import SCENES
from onceseen_trainer.pipeline.intake.turns import AWAITING_SECOND_CLASS, awaits_second_class


class Progress(BaseModel):
    state: Literal["waiting", "done", "held", "failed", "refused"]
    message: str = ""
    version: int | None = Field(default=None, description="Once done, a version that includes it.")
    lesson: int | None = Field(default=None, description="Its lesson's id, also while held back.")


class CommandProgress(Progress, Given):
    pass


class ExampleProgress(Progress):
    id: str = Field(description="The SHA-256 of its file.")
    label: str | None = None
    split: Split | None = None
    repeated: bool = Field(default=False, description="Whether the trainer had it before.")


def queue_end(home: Home) -> int:
    """A caller notes this first. All that it has sent is read once the trainer gets there."""
    queue, unread = home.queued()
    return home.streams.positions().get(queue, {}).get(0, 0) + unread


def of_example(home: Home, start: bytes, end: int, source: str | None) -> ExampleProgress:
    """Given the start that the hashes of all its parts share."""
    holders = home.spool.batches_with(start)
    found = _unfinished(home, end, (each for each in home.batches.all() if each.id in holders))
    learned = {d: r for d in home.images.starting_with(start) if (r := home.images.find(d))}
    row = next((each for each in learned.values() if each.label != SCENES), None)
    if not found and learned:
        lesson = max(each.lesson for each in learned.values())
        versions = [*map(home.images.last_changed_in, learned), home.lessons.version_of(lesson)]
        found = _done(home, max(filter(None, versions), default=None), lesson)
    if not found:
        reasons = [each.reason for each in home.streams.skipped() if each.source == source]
        why = (
            f"It was skipped: {reasons[-1]}."
            if source and reasons
            else "The model does not have it."
        )
        found = Progress(state="refused", message=why)
    return ExampleProgress(**dict(found), id="", label=row and row.label, split=row and row.split)


def of_lesson(home: Home, name: str, author: str, end: int) -> Progress:
    own = (each for each in home.batches.all() if (each.name, each.author) == (name, author))
    if found := _unfinished(home, end, own):
        return found
    if lesson := home.lessons.newest_named(name, author):
        return _done(home, home.lessons.version_of(lesson), lesson)
    return _done(home, None, None, "No photo that you sent under that name was new.")


def of_command(home: Home, given: Given) -> CommandProgress:
    answer, (batch, version) = home.commands.answer(given.id), home.commands.outcome(given.id)
    said = answer.text or "The trainer will do that once it has finished what it is doing."
    own = [each for each in home.batches.all() if each.id == batch]
    if answer.refused or not answer.done:
        found = Progress(state="refused" if answer.refused else "waiting", message=said)
    elif unfinished := _unfinished(
        home, 0, home.batches.ready() if given.command == "retry" else own
    ):
        found = unfinished.model_copy(update={"message": unfinished.message or said})
    elif batch and not (version := home.versions.made_by(batch)):
        found = _done(home, None, None, "It changed nothing, or was discarded.")
    elif home.versions.is_purging():
        found = Progress(state="waiting", message=said)
    else:
        is_lesson = batch and home.lessons.version_of(batch)
        found = _done(home, version, batch if is_lesson else None, said)
    return CommandProgress(**dict(found), **dict(given))


def _unfinished(home: Home, end: int, batches: Iterable[WaitingBatch]) -> Progress | None:
    queue, waiting = home.queued()[0], list(batches)
    is_unread = home.streams.positions().get(queue, {}).get(0, 0) < end
    if is_unread or any(not (each.is_held or each.failure) for each in waiting):
        faults = home.faults.read()
        reasons = (faults.get(cause) for cause in ("storage", "damage", "spool"))
        usual = AWAITING_SECOND_CLASS if awaits_second_class(home) else ""
        return Progress(state="waiting", message=next(filter(None, reasons), usual))
    numbers = {each.id for each in waiting}
    for held in (each for each in home.batches.held() if each.id in numbers):
        return Progress(state="held", message=held.advice, lesson=held.id)
    for failed in (each for each in home.batches.failed() if each.id in numbers):
        return Progress(state="failed", message=failed.advice, lesson=failed.id)
    return None


def _done(home: Home, version: int | None, lesson: int | None, message: str = "") -> Progress:
    if not home.is_published():
        return Progress(state="waiting", message=message, lesson=lesson)
    version = version or home.versions.newest() or None
    return Progress(state="done", message=message, version=version, lesson=lesson)
