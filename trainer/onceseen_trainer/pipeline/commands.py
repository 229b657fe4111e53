"""Submitting a command, which needs no lock, and carrying it out, which does."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from typing import get_args

import numpy as np

from onceseen_protocol.errors import BadImageError, OnceseenError
from onceseen_protocol.text import a_few, counted, printable
from onceseen_trainer.home.batches import OPERATOR, WaitingBatch
from onceseen_trainer.home.commands import Command, CommandImage, Edit, Giver, local_user
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.images import ImageChanges
from onceseen_trainer.home.spool import Decoded, Place
from onceseen_trainer.home.state import State, Update
from onceseen_trainer.home.versions import Step
from onceseen_trainer.learners.contract import NO_PIXELS
from onceseen_trainer.pipeline.edits.submitted import edit_meant
from onceseen_trainer.pipeline.intake.admission import Admission
from onceseen_trainer.pipeline.intake.sorting import image_changes, new_in
from onceseen_trainer.pipeline.readers import reader_for
from onceseen_trainer.pipeline.settings import TrainerSettings

_NAME_LENGTH = 12


def submit(
    home: Home,
    typed: Command,
    images: Sequence[CommandImage] = (),
    said: str = "",
    giver: Giver | None = None,
) -> int:
    """What is meant is settled now: by the time a busy trainer gets to it, it may have moved on.
    A command that is waiting already is not added again."""
    if not home.setup():
        raise OnceseenError(f"{home.path} has learned nothing yet.")
    with home.transaction():
        command = _meant(home, typed)
        for number, waiting in home.commands.pending().items():
            if waiting == command and not images:
                return number
        if command.source and not command.numbers:
            said = f"Nothing from {command.source} was learned yet, and what waits is discarded."
        answer = None if command.is_decision else said or f"Asked the trainer to {command}."
        number = home.commands.add(command, answer, images, giver or local_user())
        for batch in () if images else home.batches.ready():
            if batch.command == command:
                home.commands.note_outcome(number, batch.id, None)
                home.commands.finish(number, None)
        return number


def _meant(home: Home, typed: Command) -> Command:
    if typed.action in get_args(Edit) and typed.action not in ("recalibrate", "upgrade", "combine"):
        return edit_meant(home, typed)
    if typed.action == "promote" and not typed.number:
        return Command(action="promote", number=home.versions.newest() or 1)
    if typed.number or typed.action not in ("rollback", "accept", "discard"):
        return typed
    if typed.action == "rollback":
        release = home.state().release
        if not (number := release and release.manifest.parent_version):
            raise OnceseenError(
                "There is no earlier version to go back to. To start again, choose a new --home."
            )
        return Command(action="rollback", number=number)
    batches = home.batches.all()
    failed = [batch.id for batch in batches if batch.failure and typed.action == "discard"]
    if not (numbers := [batch.id for batch in batches if batch.is_held] or failed):
        raise OnceseenError(f"There is nothing to {typed.action}: no update is held back.")
    if len(numbers) > 1:
        raise OnceseenError(f"Name the batch to {typed.action}: {', '.join(map(str, numbers))}.")
    return Command(action=typed.action, number=numbers[0])


def carry_out_commands(home: Home, settings: TrainerSettings) -> list[str]:
    """Returns the decisions' answers. A command takes effect in the transaction that finishes it,
    so it does so once."""
    answers = []
    for number in home.commands.pending():
        try:
            with home.transaction():
                if not (command := home.commands.pending().get(number)):
                    continue
                if command.is_decision:
                    answers.append(printable(_decide(home, command.action, command.number or 0)))
                    batch = command.number if command.action in ("accept", "retry") else None
                    home.commands.note_outcome(number, batch, home.versions.newest())
                else:
                    _give_a_turn(home, number, command, settings.max_classes)
                home.commands.finish(number, answers[-1] if command.is_decision else None)
        except OnceseenError as error:
            home.commands.finish(number, printable(str(error)), refused=True)
    return answers


def _give_a_turn(home: Home, number: int, command: Command, max_classes: int) -> None:
    setup, admission = home.setup(), Admission(home, max_classes)
    assert setup
    # Or what that source has sent since would be learned afterwards.
    for other in home.batches.all() if command.source else ():
        if other.is_from(command.source):
            home.batches.delete(other.id)
    if command.source and not command.numbers:
        return
    if command.action == "name":
        name, (given,) = (
            f"{command.name[:_NAME_LENGTH]}-inbox-{number}",
            home.commands.log(number - 1, 1),
        )
        batch = home.batches.add(OPERATOR, name, author=given.author)
    else:
        batch = home.batches.add(OPERATOR, str(command), edit=command.model_dump_json())
    home.commands.note_outcome(number, batch, None)
    reader, how, pixels = reader_for(setup.learning), setup.preprocessing, NO_PIXELS
    for digest, source, data in home.commands.images(number):
        if command.upgrade or command.combination:
            home.spool.attach(batch, data)
        elif command.action == "unlearn":
            place = Place.model_validate_json(source) if source else None
            shape = len(place.tiles) if place and place.tiles else 1, *how.shape
            if len(data) not in (0, math.prod(shape)):
                raise OnceseenError("The encoder changed meanwhile. Unlearn those photos again.")
            pixels = np.frombuffer(data, np.uint8).reshape(shape) if data else pixels
            home.spool.add(batch, Decoded(digest, "", "train", pixels, False, True, place))
        else:
            try:
                images: Sequence[Decoded | str] = reader.sighted(data, digest, command.name, how)
            except BadImageError as error:
                images = [str(error)]
            admission.admit(batch, images, "a sighting", source)
    home.spool.sync()
    home.batches.close(batch, home.streams.positions())


def _decide(home: Home, action: str, number: int) -> str:
    if action == "accept":
        return _accept(home, number)
    if action == "rollback":
        return _roll_back(home, number)
    if action == "retry":
        if not (count := home.batches.retry_failed(number or None)):
            why = f"lesson {number} has not failed" if number else "no batch has failed"
            raise OnceseenError(f"There is nothing to retry: {why}.")
        return f"Trying {counted(count, 'batch')} again."
    if action == "discard":
        for batch in home.batches.all():
            if batch.id == number and (batch.is_held or batch.failure):
                return _discard(home, batch)
        raise OnceseenError(f"Batch {number} is not held back or set aside. See 'onceseen status'.")
    home.versions.state(number)
    if action == "promote":
        return _promote(home, number)
    home.versions.keep(number, action == "keep")
    return f"Version {number} {'is kept' if action == 'keep' else 'may be pruned'} from now on."


def _promote(home: Home, version: int) -> str:
    """A node with a public key refuses an older version, so the pointer only advances."""
    if version < (stable := home.versions.stable() or 0):
        raise OnceseenError(
            f"Version {stable} is stable already. To go back, run 'onceseen rollback {version}'."
        )
    home.versions.promote(version)
    return f"Version {version} is stable now."


def _discard(home: Home, batch: WaitingBatch) -> str:
    before = len(home.inbox)
    home.batches.delete(batch.id)
    if batch.command and batch.command.upgrade:
        return f"Discarded the {batch.command}."
    if batch.command:
        return f"Discarded the command to {batch.command}."
    said = f"Discarded {counted(batch.spooled, 'image')}."
    if returned := len(home.inbox) - before:
        return f"{said} The inbox has {returned:,} of them back."
    return f"{said} If you still have them, they may be sent again."


def _accept(home: Home, number: int) -> str:
    held, setup = home.batches.candidate(number), home.setup()
    if not (held and setup):
        raise OnceseenError(f"Batch {number} is not held back. See 'onceseen status'.")
    if not (held.state and all(map(home.blobs.has, held.state.files()))):
        # An upgrade may have no photos of the classes that came meanwhile.
        if held.update.comparison and held.update.classes < len(home.state().classes):
            raise OnceseenError(
                "The home has learned new classes since that upgrade. Run it again, with photos "
                "of those too."
            )
        home.batches.release(number, home.streams.positions())
        return f"Accepted batch {held.update.batch}, to be learned on top of the newest version."
    # Or it would not count as the holder of its own images.
    home.batches.update(number, candidate=None)
    batch = new_in(home.spool.read(home.batches.get(number), setup.preprocessing.shape), home)
    version = _commit_as_next(home, held.state, number, held.update, image_changes(batch, home))
    return f"Accepted batch {held.update.batch} as version {version}."


def _roll_back(home: Home, version: int) -> str:
    """The new version stands in the old one's place, with its batch and its parent, so that a
    second rollback goes further back."""
    state, steps = home.versions.state(version), home.versions.steps()
    for file in state.files():
        home.blobs.verified_path(file)
    firsts = {step.batch: number for number, step in reversed(steps.items())}
    lost = _batches_behind(max(steps), steps) - _batches_behind(version, steps)
    undone = [home.versions.update(firsts[batch]).batch for batch in sorted(lost)]
    changes = {"restores": version, "batch": f"rollback to {version}", "findings": []}
    changes |= dict.fromkeys(["images", "eval_images", "corrected", "new_classes", "seconds"], 0)
    update = home.versions.update(version).model_copy(
        update=changes | {"step_seconds": {}, "comparison": None}
    )
    images = home.images.changes_back_to(version)
    new = _commit_as_next(home, state, steps[version].batch, update, images)
    if version < (home.versions.stable() or 0):
        home.versions.promote(new)
    without = f", without {counted(len(undone), 'batch')}: {a_few(undone)}" if undone else ""
    return f"Version {new} is version {version} again{without}."


def _batches_behind(version: int, steps: Mapping[int, Step]) -> set[int]:
    batches = set()
    while version in steps:
        batch, version = steps[version]
        batches.add(batch)
    return batches


def _commit_as_next(
    home: Home, state: State, batch: int, update: Update, images: ImageChanges
) -> int:
    release = state.release
    assert release
    stamp = {"version": home.next_version(), "created_at": datetime.now(timezone.utc)}
    manifest = release.manifest.model_copy(
        update=stamp | {"parent": release.manifest.parent_version}
    )
    state = state.model_copy(update={"manifest": manifest.model_dump_json()})
    home.commit(state, batch, update.model_copy(update=stamp), images)
    return manifest.version
