"""A home's lessons as a table."""

from collections.abc import Sequence

from onceseen.output.terminal import print_table, say
from onceseen_protocol.text import a_few, natural_key, percent
from onceseen_trainer.home.lessons import LessonStatus


def print_lessons(lessons: Sequence[LessonStatus]) -> None:
    if not lessons:
        say("The home has learned nothing yet.")
        return
    headings = ["ID", "Learned", "Source", "Taught", "Images", "Accuracy", "Undoable"]
    print_table(headings, map(_row, lessons))
    say("Accuracy is the model's, before and after the lesson.")
    if any(map(_flatters, lessons)):
        say("* Measured on held-out photos, which flatter. For objects, it is of naming alone.")
    for lesson in lessons:
        for warning in lesson.warnings[:1]:
            say(f"In lesson {lesson.id}, {warning}.")


def _flatters(lesson: LessonStatus) -> bool:
    return lesson.probe in ("held_out", "mixed")


def _source(lesson: LessonStatus) -> str:
    """Its author says more than "local" does."""
    source = lesson.author if lesson.source == "local" and lesson.author else lesson.source
    return f"{source} at {lesson.site}" if lesson.site else source


def _row(lesson: LessonStatus) -> list[str | int]:
    names = sorted(lesson.classes or lesson.eval_images, key=natural_key)
    return [
        *(str(lesson.id), f"{lesson.learned_at.astimezone():%Y-%m-%d %H:%M}", _source(lesson)),
        ("" if lesson.classes else "eval: ") + a_few(names) if names else "background",
        sum((lesson.classes or lesson.eval_images).values()),
        f"{percent(lesson.accuracy_before)} to {percent(lesson.accuracy)}".removeprefix("- to ")
        + "*" * _flatters(lesson),
        "yes" if lesson.undoable else "no",
    ]
