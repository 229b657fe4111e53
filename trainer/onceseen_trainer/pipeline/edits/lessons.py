"""Whether a change to a lesson makes sense."""

from collections import Counter
from collections.abc import Iterable

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.text import Spellings, a_few
from onceseen_trainer.home.commands import Command
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.images import SCENES, Learned
from onceseen_trainer.learners.catalogue import find_method
from onceseen_trainer.pipeline.edits.names import (
    check_known,
    check_left,
    class_meant,
    typed_name,
    waiting_edits,
)


def lesson_edit(home: Home, typed: Command) -> Command:
    if refusal := why_no_lessons(home):
        raise OnceseenError(refusal)
    if typed.action == "unlearn":
        return Command(action="unlearn", purge=typed.purge)
    if bool(typed.source) == bool(typed.number) or (typed.source and typed.name):
        raise OnceseenError("Give either a lesson's id, with or without a class, or a source.")
    if typed.source:
        return _undoing_a_source(home, typed.source)
    state, images = home.state(), home.images.of_lesson(number := typed.number or 0).values()
    if not images:
        raise OnceseenError(f"The model has no lesson {number}. See 'onceseen lessons list'.")
    if all(lesson.id != number for lesson in state.lessons):
        raise OnceseenError(
            f"Lesson {number} is part of the base now, and cannot be changed. If you still have "
            "its photos, use 'onceseen unlearn' or 'onceseen learn --correct'."
        )
    for waiting in waiting_edits(home) if typed.name or typed.pairs else ():
        if waiting.into:
            raise OnceseenError(f"The trainer has yet to {waiting}. Try again after that.")
    labels = {image.label for image in images} - {SCENES}

    def own(typed_label: str) -> str:
        check_known(
            label := Spellings(labels).meant(typed_name(typed_label)),
            labels,
            f" in lesson {number}",
        )
        return label

    if typed.action == "undo":
        edit = Command(action="undo", number=number, name=typed.name and own(typed.name))
    else:
        pairs = {own(old): class_meant(home, new) for old, new in typed.pairs.items()}
        if all(old == new for old, new in pairs.items()):
            raise OnceseenError("That would change no label. Give pairs such as Lime=Kiwi.")
        edit = Command(action="relabel", number=number, pairs=pairs)
    if edit not in waiting_edits(home):
        check_some_left(
            home, [(i.label, edit.renamed(i.label)) for i in images if i.split == "train"]
        )
    return edit


def _undoing_a_source(home: Home, source: str) -> Command:
    lessons = home.lessons.all({lesson.id for lesson in home.state().lessons})
    numbers = tuple(each.id for each in lessons if each.undoable and each.is_from(source))
    if not (numbers or any(batch.is_from(source) for batch in home.batches.all())):
        known = sorted({each.source for each in lessons if each.undoable})
        others = f" The sources of those that can are {a_few(known)}." if known else ""
        raise OnceseenError(f"No lesson from '{source}' can be undone.{others}")
    edit = Command(action="undo", source=source, numbers=numbers)
    if edit not in waiting_edits(home):
        images = (image for number in numbers for image in home.images.of_lesson(number).values())
        check_some_left(home, [(each.label, None) for each in images if each.split == "train"])
    return edit


def check_some_left(home: Home, moves: Iterable[tuple[str, str | None]]) -> None:
    """Given training images' labels, before and after."""
    state = home.state()
    counts, paused = Counter(state.total.images), {k.name for k in state.classes if k.paused}
    for old, new in moves:
        counts[old] -= 1
        counts[new or ""] += bool(new)
    if state.classes:
        check_left(home, (+counts).keys() - paused)


def why_no_lessons(home: Home) -> str | None:
    if (setup := home.setup()) and not find_method(name := setup.learning.method).sums_lessons:
        return (
            f"The method {name} cannot subtract what it has learned. Go back to a version from "
            "before the mistake with 'onceseen rollback', and teach the rest again."
        )
    return None


def why_fixed(home: Home, image: Learned) -> str | None:
    if image.split == "train" and home.lessons.is_estimated(image.lesson):
        return (
            "it was learned before the upgrade, and can no longer be taken out by itself. Roll "
            "back to before the upgrade, or forget its class and teach that again"
        )
    return None
