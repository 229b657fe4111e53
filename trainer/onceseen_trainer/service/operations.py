"""Everything that can be asked of a home. The command line, the Python API and the console all call
these. Whatever one changes is in the home before it returns, and unless it `waits`, the work is
left to the running trainer."""

import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from onceseen_protocol.datasets import DataSet
from onceseen_protocol.datasets.summary import log_summary
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.extras import has_trainer, require_trainer
from onceseen_protocol.progress import log
from onceseen_protocol.records import Record
from onceseen_protocol.sending import in_batches, send_batches
from onceseen_protocol.streams.folder import FolderStream
from onceseen_protocol.text import a_few, counted
from onceseen_protocol.tokens import Grant, Token, Tokens
from onceseen_trainer.home.commands import Command, Giver, local_user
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
from onceseen_trainer.service.combining import exports_of, submit_combination
from onceseen_trainer.service.status import Status, read_status
from onceseen_trainer.service.unlearning import find_learned
from onceseen_trainer.service.waiting import catch_up, see_done

_SECONDS_TO_ANSWER = 2
_RECENT = 100
_LEFT = "The trainer will do that once it has finished what it is doing."
_REPEATED = "The same command was cut off earlier, so this finished it and did no more."


class OutdatedError(OnceseenError):
    """The home has moved on from what a command's giver saw."""


@dataclass(frozen=True)
class _Signed:
    """A home's queue, which keeps who gave each record."""

    queue: FolderStream
    author: str

    def write(self, records: Iterable[Record]) -> None:
        self.queue.write(record.with_header("author", self.author) for record in records)

    def close(self) -> None:
        self.queue.close()


def status(settings: TrainerSettings) -> Status:
    return read_status(settings.home)


def held(settings: TrainerSettings) -> set[int]:
    """The batches that are held back. A home that is not there yet has none."""
    with suppress(OnceseenError), Home(settings.home) as home:
        return {each.id for each in home.batches.held()}
    return set()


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
            has_range = bool((setup.learning if setup else settings).pixel_range)
            send_batches(_Signed(queue, local_user().name), batches, settings, has_range)
        unchecked = {"device", "workers", *(ADJUSTABLE if setup else KeptSettings.model_fields)}
        see_done(home, settings, sorted(settings.model_fields_set & unchecked))


def run(settings: TrainerSettings, command: Command, waits: bool = True) -> str:
    """Returns the answer. If the process ends first, the same command given again gets that answer,
    and is not carried out a second time."""
    require_trainer()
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


def give(settings: TrainerSettings, command: Command, giver: Giver, seen: int | None) -> int:
    """Leaves the work to the running trainer, and gives the command's number. `seen` is the version
    that its giver was looking at."""
    with Home(settings.home) as home, home.transaction():
        if number := home.commands.repeated(giver):
            return number
        if seen is not None and command.action == "rollback" and seen != home.versions.newest():
            raise OutdatedError("There is a newer version now. Look again before you go back.")
        before = home.images.changes_back_to(seen) if seen and command.action == "relabel" else {}
        if any(image and image.lesson == command.number for image in before.values()):
            raise OutdatedError("Someone has changed this lesson meanwhile. Look at it again.")
        return submit(home, command, giver=giver)


def combine(settings: TrainerSettings, sources: Sequence[str], giver: Giver | None = None) -> str:
    require_trainer()
    if not sources:
        raise OnceseenError("Name the homes to combine.")
    # The sites say how it learns.
    given = settings.model_fields_set - KeptSettings.model_fields.keys()
    settings = TrainerSettings.model_construct(**{name: getattr(settings, name) for name in given})
    with home_to_work_in(settings.home) as home, home.scratch_folder() as scratch:
        if is_set_up := bool(home.setup()):
            see_done(home, settings)
        exports = exports_of(sources, scratch, settings, not is_set_up)
        if not (number := submit_combination(home, exports, scratch, giver or local_user())):
            return "The sites have learned nothing new."
        see_done(home, settings)
        return home.commands.answer(number).text or ""


def unlearn(
    settings: TrainerSettings, paths: Sequence[Path], purge: bool, giver: Giver | None = None
) -> str:
    require_trainer()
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
            submit(home, command, list(found.images.values()), giver=giver)
        _finish(home, settings, purge)
    if purge:
        return f"{said} Every earlier version is deleted."
    return f"{said} To erase them from the earlier versions too, repeat this with --purge."


def upgrade(settings: TrainerSettings, paths: Sequence[Path], giver: Giver | None = None) -> Update:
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
                    submit(home, Command(action="discard", number=batch.id), giver=giver)
            submit(home, command, [embeddings], giver=giver)
        see_done(home, as_is)
        updates = [*(held.update for held in home.batches.held()), *home.versions.history(_RECENT)]
        return max((each for each in updates if each.comparison), key=lambda each: each.created_at)


def lessons(settings: TrainerSettings) -> list[LessonStatus]:
    with Home(settings.home) as home, home.transaction(write=False):
        return home.lessons.all({lesson.id for lesson in home.state().lessons})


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
    if name is not None:
        require_trainer()
    with _changing(settings, waits) as home:
        said, _ = give_decision(home, choose, name, local_user())
        # Dismissing needs only the base install, which can finish nothing.
        if waits and has_trainer():
            see_done(home, settings)
    return said


def give_decision(
    home: Home, choose: Callable[[list[Group]], Collection[int]], name: str | None, giver: Giver
) -> tuple[str, int | None]:
    """With the number of the command to teach them."""
    why, number = "named, dismissed or expired", None
    with home.transaction():
        if earlier := home.commands.repeated(giver):
            return home.commands.answer(earlier).text or "", earlier
        if not (asked := set(choose(home.inbox.groups()))):
            raise OnceseenError("Choose at least one photo.")
        if not (images := home.inbox.images(asked)):
            raise OnceseenError(f"Nothing was changed: those photos were already {why}.")
        missed = len(asked) - len(images)
        others = f" The other {missed:,} had been {why}." if missed else ""
        if name is None:
            said = f"Deleted {counted(home.inbox.delete(images), 'photo')}.{others}"
        else:
            label = class_meant(home, name)
            said = f"Learning {counted(len(images), 'photo')} as '{label}'.{others}"
            command = Command(action="name", name=label)
            number = submit(home, command, list(images.values()), said, giver)
    return said, number


def enqueue(home: Home, record: Record, author: str) -> None:
    with closing(_Signed(FolderStream(home.queue_folder), author)) as queue:
        queue.write([record])


def tokens(settings: TrainerSettings) -> list[Token]:
    return Tokens(settings.tokens_path).all()


def create_token(settings: TrainerSettings, grant: Grant) -> str:
    return Tokens(settings.tokens_path).create(grant)


def revoke_token(settings: TrainerSettings, name: str) -> None:
    Tokens(settings.tokens_path).revoke(name)
