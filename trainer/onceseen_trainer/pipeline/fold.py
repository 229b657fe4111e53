"""Folding old lessons into the base, after which they cannot be undone. No model changes by it."""

from functools import cache

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.progress import log
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.parts import read_lesson
from onceseen_trainer.home.state import Base, Lesson, Setup, State
from onceseen_trainer.pipeline.edits.names import waiting_edits
from onceseen_trainer.pipeline.total import Total

# For the current version's lessons. Past it, the oldest fold early.
UNDO_BYTES = 2_000_000_000


def fold(home: Home, undo_days: float) -> bool:
    """In every version that is kept, so that a lesson's file is gone once its time is up. Needs
    the home's lock, and says whether there were any."""
    current, setup = home.state(), home.setup()
    due = home.lessons.expired(undo_days) | _over_budget(current)
    if not (setup and (due := due - {n for e in waiting_edits(home) for n in e.lessons})):
        return False
    folder = _Folder(home, setup, due)
    versions = {version: folder.folded(home.versions.state(version)) for version in _past(home)}
    state = folder.folded(current) or current
    with home.transaction():
        home.restate(state)
        for version, past in {**versions, home.versions.newest(): state}.items():
            if past:
                home.versions.restate(version, past)
        home.versions.drop(version for version, past in versions.items() if not past)
        home.lessons.note_folded(due)
    return True


def _past(home: Home) -> list[int]:
    return list(home.versions.restorable())[:-1]


def _over_budget(state: State) -> set[int]:
    """One that would not fit alone pushes no other out."""
    over, size = set(), 0
    for lesson in reversed(state.lessons):
        size += lesson.file.size if lesson.file.size <= UNDO_BYTES else 0
        if max(size, lesson.file.size) > UNDO_BYTES:
            over.add(lesson.id)
    return over


class _Folder:
    """Versions mostly share their base and their old lessons, so each sum is worked out once."""

    def __init__(self, home: Home, setup: Setup, due: set[int]) -> None:
        self._blobs, self._setup, self._due = home.blobs, setup, due
        self._sum = cache(self._add_up)

    def folded(self, state: State) -> State | None:
        """None if a file that it needs is lost."""
        leaving = tuple(lesson for lesson in state.lessons if lesson.id in self._due)
        staying = tuple(lesson for lesson in state.lessons if lesson.id not in self._due)
        if not (leaving and state.base):
            return state
        try:
            if staying:
                base = self._sum(state.base.model_dump_json(), leaving)
                return state.model_copy(update={"base": base, "lessons": staying})
            learner = state.learner or Total.of(self._blobs, self._setup, state).saved().learner
        except OnceseenError as error:
            log.warning("Version %d can no longer be taken apart. %s", state.version, error)
            if not (learner := state.learner):
                return None
        return state.model_copy(update={"learner": learner, "base": None, "lessons": ()})

    def _add_up(self, base: str, lessons: tuple[Lesson, ...]) -> Base:
        total = Total(self._blobs, self._setup, Base.model_validate_json(base))
        for lesson in lessons:
            total.add(read_lesson(self._blobs, lesson))
        return total.saved()
