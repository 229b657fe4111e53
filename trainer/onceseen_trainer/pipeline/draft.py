"""A state while an update changes it. Its total stays the sum of its base and its lessons."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

from safetensors.numpy import save

from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.parts import Part, read_lesson, write_lesson
from onceseen_trainer.home.state import Combination, Comparison, Lesson, Setup, State, Upgrade
from onceseen_trainer.learners.contract import Learner, Summing
from onceseen_trainer.learners.scores import Finding
from onceseen_trainer.pipeline.total import Total

Renaming = Callable[[str], str | None]


@dataclass
class Moves:
    """The images of one lesson that leave a class, and those that join one."""

    leaving: dict[str, Part] = field(default_factory=dict)
    joining: dict[str, Part] = field(default_factory=dict)
    hashes: set[bytes] = field(default_factory=set)


class Draft:
    def __init__(self, blobs: Blobs, setup: Setup, state: State) -> None:
        self._blobs, self.setup = blobs, setup
        self.encoder, self.total = state.encoder, Total.of(blobs, setup, state)
        self.before = state
        self.base, self.lessons = state.base or state.total, {e.id: e for e in state.lessons}
        # The labels whose earlier scores were on other images.
        self.remeasured: set[str] = set()
        self.upgrade = state.upgrade
        # Only while it upgrades.
        self.comparison: Comparison | None = None
        self.findings: list[Finding] = []

    def saved(self) -> dict[str, object]:
        """As fields of a state."""
        total, lessons = self.total.saved(), tuple(self.lessons.values())
        kept = {"base": self.base if lessons else None, "lessons": lessons}
        encoding = {"encoder": self.encoder, "upgrade": self.upgrade}
        return kept | encoding | {"learner": total.learner, "probes": total.probes}

    def keep_lesson(self, number: int, parts: Iterable[tuple[str, Part]]) -> None:
        """One that the total has learned."""
        if lesson := write_lesson(self._blobs, number, parts):
            self.lessons[number] = lesson
        learner = self.total.learner
        assert isinstance(learner, Summing)
        if not self.base.learner and (constants := dict(learner.constants())):
            self.base = self.base.model_copy(update={"learner": self._blobs.add(save(constants))})

    def move_to(self, upgrade: Upgrade, learner: Learner) -> None:
        """The lessons were statistics of the old embeddings, and live on only in the learner."""
        self.upgrade, self.encoder, self.lessons = upgrade, upgrade.encoder, {}
        self.total.learner = learner
        size = self.setup.preprocessing.model_copy(update=upgrade.setup["preprocessing"])
        self.setup = self.setup.model_copy(update={"preprocessing": size})

    def become(self, combination: Combination) -> None:
        self.base, self.lessons = combination.base, {e.id: e for e in combination.lessons}
        self.total = Total(self._blobs, self.setup, self.base)
        for lesson in combination.lessons:
            self.total.add(read_lesson(self._blobs, lesson))
        self.remeasured.update(combination.remeasured)
        self.findings += combination.findings

    def regroup(self, renamed: Renaming) -> None:
        """Renames, merges or forgets classes, wherever they were learned."""
        for lesson in list(self.lessons.values()):
            if all(map(renamed, lesson.labels)):
                labels = tuple(map(renamed, lesson.labels))
                self.lessons[lesson.id] = lesson.model_copy(update={"labels": labels})
            else:
                self._replace(lesson, self._relabelled(lesson, renamed))
        if self.lessons:
            (base := Total(self._blobs, self.setup, self.base)).regroup(renamed)
            self.base = base.saved()
        self.total.regroup(renamed)

    def relabel(self, numbers: Iterable[int], renamed: Renaming) -> None:
        """Moves these lessons' parts to other classes, or takes them out."""
        changed = []
        for lesson in [self.lessons[number] for number in numbers]:
            self._replace(lesson, self._relabelled(lesson, renamed))
            changed += [label for label in lesson.labels if renamed(label) != label]
        self._tidy({*changed, *filter(None, map(renamed, changed))})

    def move(self, by_lesson: Mapping[int, Moves]) -> None:
        """An image stays in its lesson, so undoing that lesson still takes it out."""
        base = None
        for number, moves in by_lesson.items():
            if lesson := self.lessons.get(number):
                self._replace(lesson, write_lesson(self._blobs, number, self._moved(lesson, moves)))
                continue
            base = base or Total(self._blobs, self.setup, self.base)
            for total in (base, self.total):
                total.add(moves.leaving.items(), -1, with_probes=False)
                total.add(moves.joining.items(), with_probes=total is base)
            for label in moves.leaving:
                base.probes.remove(label, moves.hashes - _hashes_in(moves.joining.get(label)))
        if base:
            base.regroup()
            self.base = base.saved()
        self._tidy({name for m in by_lesson.values() for name in (*m.leaving, *m.joining)})

    def altered_copies(self) -> dict[str, Floats]:
        """Those of the newest lesson that has any."""
        for lesson in reversed(self.lessons.values()):
            parts = read_lesson(self._blobs, lesson)
            if found := {label: part.altered for label, part in parts if part.altered is not None}:
                return found
        return {}

    def _relabelled(self, lesson: Lesson, renamed: Renaming) -> Lesson | None:
        if all(labels := tuple(map(renamed, lesson.labels))):
            return lesson.model_copy(update={"labels": labels})
        staying = read_lesson(self._blobs, lesson, set(filter(renamed, lesson.labels)))
        return write_lesson(self._blobs, lesson.id, ((renamed(n) or n, p) for n, p in staying))

    def _moved(self, lesson: Lesson, moves: Moves) -> Iterator[tuple[str, Part]]:
        touched = dict.fromkeys([*moves.leaving, *moves.joining])
        yield from read_lesson(self._blobs, lesson, set(lesson.labels) - touched.keys())
        for label in touched:
            parts = (part for _, part in read_lesson(self._blobs, lesson, [label]))
            part = reduce(Part.plus, parts, Part())
            if label in moves.leaving:
                part = part.minus(moves.leaving[label], moves.hashes)
            part, most = part.plus(moves.joining.get(label, Part())), self.total.probes.most
            lowest = {
                kind: {digest: rows[digest] for digest in sorted(rows)[: most(label, kind)]}
                for kind, rows in part.probes.items()
            }
            yield label, replace(part, probes=lowest)

    @property
    def _subtracts(self) -> bool:
        return isinstance(self.total.learner, Summing) and self.total.learner.subtracts_lessons

    def _add_up(self) -> None:
        if not self._subtracts:
            self.total.add_up(self.base, self.lessons.values())

    def _replace(self, old: Lesson, new: Lesson | None) -> None:
        """Exactly what a file holds is added and taken away, so no error builds up."""
        if self._subtracts:
            self.total.add(read_lesson(self._blobs, old), -1, with_probes=False)
            self.total.add(read_lesson(self._blobs, new) if new else (), with_probes=False)
        if new:
            self.lessons[old.id] = new
        else:
            del self.lessons[old.id]

    def _tidy(self, labels: Collection[str]) -> None:
        """Drops the classes that are left empty, and chooses these labels' probes afresh."""
        self._add_up()
        self.total.regroup()
        self.remeasured.update(labels)
        probes = self.total.probes
        for label in labels:
            probes.probes.pop(label, None)
        probes.probes |= {label: p for label, p in self.base.probes.items() if label in labels}
        for lesson in self.lessons.values():
            for label, part in read_lesson(self._blobs, lesson, labels):
                for kind, rows in part.probes.items():
                    probes.add(label, kind, rows)


def _hashes_in(part: Part | None) -> set[bytes]:
    return {digest for rows in part.probes.values() for digest in rows} if part else set()
