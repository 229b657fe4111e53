"""Everything that can be asked of a home. The command line, the Python API and the console all call
these. Whatever one changes is in the home before it returns, and unless it `waits`, the work is
left to the running trainer."""

import hashlib
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from onceseen_protocol.boxes import parse_boxes
from onceseen_protocol.datasets import DataSet
from onceseen_protocol.datasets.summary import log_summary
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.extras import has_trainer, require_trainer
from onceseen_protocol.images import fit_within
from onceseen_protocol.progress import log
from onceseen_protocol.records import LabelledImage, Record, Seal, Split
from onceseen_protocol.sending import in_batches, send_batches
from onceseen_protocol.streams.folder import FolderStream
from onceseen_protocol.text import a_few, clean_name, counted
from onceseen_trainer.home.commands import Command
from onceseen_trainer.home.database import DATABASE
from onceseen_trainer.home.home import Home, HomeBusyError
from onceseen_trainer.home.inbox import Group
from onceseen_trainer.home.lessons import LessonStatus
from onceseen_trainer.home.provisional import home_to_work_in
from onceseen_trainer.home.state import Update
from onceseen_trainer.learners.catalogue import KeptSettings
from onceseen_trainer.learners.settings import ENCODING, LearningSettings
from onceseen_trainer.pipeline.commands import carry_out_commands, submit
from onceseen_trainer.pipeline.edits.lessons import check_some_left, why_no_lessons
from onceseen_trainer.pipeline.edits.names import class_meant, waiting_edits
from onceseen_trainer.pipeline.edits.submitted import edit_meant
from onceseen_trainer.pipeline.failures import raising_failures
from onceseen_trainer.pipeline.policy import with_policy
from onceseen_trainer.pipeline.readers import reader_for
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.pipeline.setup import ADJUSTABLE, check_settings, set_up
from onceseen_trainer.service.unlearning import find_learned
from onceseen_trainer.service.waiting import catch_up, see_done

_SECONDS_TO_ANSWER = 2
_RECENT = 100
_LEFT = "The trainer will do that once it has finished what it is doing."
_REPEATED = "The same command was cut off earlier, so this finished it and did no more."


def learning_of(settings: TrainerSettings) -> LearningSettings:
    """For reading a data set: the home's, unless it is new or another task is asked for."""
    if (settings.home / DATABASE).exists():
        with suppress(OnceseenError), Home(settings.home) as home:
            kept = setup.learning if (setup := home.setup()) else settings
            if "task" not in settings.model_fields_set or kept.task == settings.task:
                return kept
    return settings


def learn(
    settings: TrainerSettings, data: DataSet, classes_per_batch: int | None, correct: bool = False
) -> None:
    """Returns once the images are learned, by this process or by the home's running trainer."""
    require_trainer()
    from onceseen_trainer.service.trainer import check_live

    batches = in_batches(data, classes_per_batch, correct)
    check_live(settings)
    with home_to_work_in(settings.home) as home:
        # A bad setting or encoder must fail before any image is queued.
        check_settings(home, settings)
        setup = home.setup()
        if not home.state().classes:
            reader_for(setup.learning if setup else settings).check_first(data)
        if correct and (refusal := why_no_lessons(home)):
            raise OnceseenError(refusal)
        with suppress(HomeBusyError), home.locked():
            set_up(home, settings)
        log_summary(data)
        with raising_failures(home), closing(FolderStream(home.queue_folder, "queue")) as queue:
            send_batches(
                queue, batches, settings, bool((setup.learning if setup else settings).pixel_range)
            )
        unchecked = {"device", *(ADJUSTABLE if setup else KeptSettings.model_fields)}
        see_done(home, settings, sorted(settings.model_fields_set & unchecked))


def run(settings: TrainerSettings, command: Command, waits: bool = True) -> str:
    """Returns the answer. If the process ends first, the same command given again gets that answer,
    and is not carried out a second time."""
    with _changing(settings, waits) as home:
        with home.transaction():
            # A repeat of these does no harm, and the opposite may have been asked for in between.
            is_guarded = waits and command.action not in ("keep", "unkeep")
            earlier = home.commands.cut_off(command) if is_guarded else None
            number = earlier or submit(home, command)
            home.commands.await_answer(number, command if is_guarded else None)
        answer = _answer(home, settings, number, waits)
        if waits:
            _finish(home, settings, command.purge)
        home.commands.await_answer(number, None)
    return f"{answer} {_REPEATED}" if earlier else answer


def unlearn(settings: TrainerSettings, paths: Sequence[Path], purge: bool) -> str:
    with _changing(settings, waits=True) as home:
        if not home.setup():
            raise OnceseenError(f"{home.path} has learned nothing yet.")
        command = edit_meant(home, Command(action="unlearn", purge=purge))
        # The same command may have been cut off.
        see_done(home, settings)
        found = find_learned(home, paths, settings)
        count = found.photos
        said = (
            f"Unlearned {counted(count, 'photo')}."
            if count
            else "None of these files is in the model."
        )
        if found.unknown:
            said += (
                f" The home never learned {a_few(found.unknown)} as whole, unchanged files. If it "
                "learned boxes in them, name a data set that has just those photos and boxes."
            )
        if not (count or found.earlier):
            raise OnceseenError(f"Nothing was changed. {said}")
        learned = filter(None, map(home.images.find, found.images))
        check_some_left(home, [(e.label, None) for e in learned if e.split == "train"])
        if found.images or purge:
            submit(home, command, list(found.images.values()))
        _finish(home, settings, purge)
    if purge:
        return f"{said} Every earlier version is deleted."
    return f"{said} To erase them from the earlier versions too, repeat this with --purge."


def upgrade(settings: TrainerSettings, paths: Sequence[Path]) -> Update:
    """Gives the update, which the gate may have held back."""
    require_trainer()
    from onceseen_trainer.service.upgrading import upgrade_command

    # They are what the home is to have, and a trainer would hold it to them at once.
    others = {n: getattr(settings, n) for n in settings.model_fields_set - {*ENCODING}}
    as_is = TrainerSettings.model_construct(**others)
    with _changing(as_is, waits=True) as home:
        see_done(home, as_is)
        command, embeddings = upgrade_command(home, settings, paths)
        with home.transaction():
            # This one takes the place of any that is held back.
            for batch in home.batches.all():
                if batch.is_held and batch.command and batch.command.upgrade:
                    submit(home, Command(action="discard", number=batch.id))
            submit(home, command, [embeddings])
        see_done(home, as_is)
        updates = [*(held.update for held in home.batches.held()), *home.versions.history(_RECENT)]
        return max((each for each in updates if each.comparison), key=lambda each: each.created_at)


def lessons(settings: TrainerSettings) -> list[LessonStatus]:
    with Home(settings.home) as home, home.transaction(write=False):
        return home.lessons.all({lesson.id for lesson in home.state().lessons})


def is_changed(settings: TrainerSettings, lesson: int | None, since: int) -> bool:
    """Whether a version after that one has moved any of the lesson's images."""
    with Home(settings.home) as home:
        before = home.images.changes_back_to(since).values()
    return any(image and image.lesson == lesson for image in before)


def _finish(home: Home, settings: TrainerSettings, purges: bool) -> None:
    see_done(home, settings, purges=purges)
    if purges and any(edit.purge for edit in waiting_edits(home)):
        raise OnceseenError(
            "Nothing is purged yet: the purge waits its turn. See 'onceseen status'."
        )


def _answer(home: Home, settings: TrainerSettings, number: int, waits: bool) -> str:
    deadline = time.monotonic() + _SECONDS_TO_ANSWER
    try:
        while (answer := home.commands.answer(number)).text is None:
            with suppress(HomeBusyError), home.locked():
                carry_out_commands(home, with_policy(settings, home.setup()))
                continue
            if time.monotonic() > deadline:
                if not waits:
                    return _LEFT
                log.info("Waiting for the trainer to finish what it is doing.")
                deadline = math.inf
            time.sleep(0.1)
    except KeyboardInterrupt:
        home.commands.withdraw(number)
        raise
    if answer.refused:
        raise OnceseenError(answer.text)
    return answer.text


@contextmanager
def _changing(settings: TrainerSettings, waits: bool) -> Iterator[Home]:
    """The repeat of a command that was killed is often refused, and must finish the work too."""
    with Home(settings.home) as home:
        try:
            yield home
        except OnceseenError:
            # Only `learn` and `train` know the settings that a new home is meant to have.
            if waits and has_trainer() and home.setup():
                with suppress(OnceseenError), raising_failures(home):
                    catch_up(home, settings)
            raise


def groups(settings: TrainerSettings) -> list[Group]:
    with Home(settings.home) as home:
        return home.inbox.groups()


def sighting_images(settings: TrainerSettings, sightings: Collection[int]) -> dict[int, bytes]:
    with Home(settings.home) as home:
        reader = reader_for(setup.learning if (setup := home.setup()) else settings)
        return {n: reader.shown(e.image, e.hash) for n, e in home.inbox.images(sightings).items()}


def decide(
    settings: TrainerSettings,
    choose: Callable[[list[Group]], Collection[int]],
    name: str | None,
    waits: bool = True,
) -> str:
    """Teaches the sightings that are chosen from the groups, or without a name, deletes them.
    Whoever is first decides on a sighting."""
    why = "named, dismissed or expired"
    with _changing(settings, waits) as home:
        with home.transaction():
            if not (asked := set(choose(home.inbox.groups()))):
                raise OnceseenError("Choose at least one photo.")
            if not (images := home.inbox.images(asked)):
                raise OnceseenError(f"Nothing was changed: those photos were already {why}.")
            if name is None:
                said = f"Deleted {counted(home.inbox.delete(images), 'photo')}."
            else:
                label = class_meant(home, name)
                said = f"Learning {counted(len(images), 'photo')} as '{label}'."
                submit(home, Command(action="name", name=label), list(images.values()), said)
        # Dismissing needs only the base install, which can finish nothing.
        if waits and has_trainer():
            see_done(home, settings)
    missed = len(asked) - len(images)
    return f"{said} The other {missed:,} had been {why}." if missed else said


def add_photo(settings: TrainerSettings, data: bytes, label: str, batch: str, split: Split) -> None:
    """Refuses one that the trainer would skip, since its sender would not hear why."""
    label, batch = clean_name(label), clean_name(batch, "batch name")
    data = fit_within(data, settings.max_record_bytes)
    with Home(settings.home) as home:
        digest = hashlib.sha256(data).digest()
        for known, its_split, _ in filter(
            None, [home.images.find(digest), *home.spool.find(digest)]
        ):
            use = "test" if its_split == "eval" else "teach"
            raise OnceseenError(f"it was already used to {use} '{known}', and a photo counts once")
        _enqueue(home, LabelledImage(data, label, split, batch).to_record())


def add_scene(settings: TrainerSettings, data: bytes, boxes: str, batch: str, split: Split) -> None:
    """The boxes are as in a record's header, with names as a person typed them."""
    given, skipped = parse_boxes(boxes)
    if skipped:
        raise OnceseenError(skipped[0])
    data, batch = fit_within(data, settings.max_record_bytes), clean_name(batch, "batch name")
    with Home(settings.home) as home:
        if not (setup := home.setup()) or setup.learning.task != "objects":
            raise OnceseenError("this home does not find objects, and takes no boxes")
        meant = {label: class_meant(home, label) for label in {box.label for box in given}}
        named = tuple(replace(box, label=meant[box.label]) for box in given)
        _enqueue(home, LabelledImage(data, "", split, batch, boxes=named).to_record())


def seal_batch(settings: TrainerSettings, batch: str, count: int) -> str:
    with Home(settings.home) as home:
        _enqueue(home, Seal(schema_version=1, batch=clean_name(batch), count=count).to_record())
    return f"The trainer has {counted(count, 'photo')}."


def label_for(settings: TrainerSettings, typed: str) -> str:
    with Home(settings.home) as home:
        return class_meant(home, typed)


def _enqueue(home: Home, record: Record) -> None:
    with closing(FolderStream(home.queue_folder)) as queue:
        queue.write([record])
