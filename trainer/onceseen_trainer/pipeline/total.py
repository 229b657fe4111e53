"""A learner with its classes' counts and probes: a whole model, or only its base."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from safetensors.numpy import load, save

from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.parts import Part, added, read_lesson
from onceseen_trainer.home.state import Base, Lesson, Setup, State
from onceseen_trainer.learners.catalogue import method_for
from onceseen_trainer.learners.contract import Editable, Summing
from onceseen_trainer.pipeline.probes import ProbeSet

_TALLY = "tally of "


class Total:
    def __init__(self, blobs: Blobs, setup: Setup, saved: Base) -> None:
        self._blobs, self._setup = blobs, setup
        self._load(saved)
        self.probes = ProbeSet(blobs, saved.probes, setup.learning.probe_images)

    def _load(self, saved: Base) -> None:
        tensors = load(self._blobs.read(saved.learner)) if saved.learner else {}
        # By label, in the learner's file beside its own tensors.
        self.tallies: dict[str, Floats] = {
            name.removeprefix(_TALLY): tensors.pop(name)
            for name in list(tensors)
            if name.startswith(_TALLY)
        }
        learning = self._setup.learning
        self.learner = method_for(learning).create(learning, tensors)
        # By label, in the learner's order.
        self.images = dict(saved.images)

    @classmethod
    def of(cls, blobs: Blobs, setup: Setup, state: State) -> "Total":
        """A state that a rollback brought back has to be added up again."""
        total = cls(blobs, setup, state.total)
        if state.base and not state.learner:
            total.add_up(state.base, state.lessons)
        return total

    def add_up(self, base: Base, lessons: Iterable[Lesson]) -> None:
        """Afresh. The probes stay, and so does the order of the classes."""
        order = list(self.images)
        self._load(base)
        for lesson in lessons:
            self.add(read_lesson(self._blobs, lesson), with_probes=False)
        places = {label: place for place, label in enumerate(self.images)}
        self._regroup({n: [places[n]] for n in dict.fromkeys([*order, *places]) if n in places})

    def saved(self) -> Base:
        tensors = {**self.learner.tensors(), **{_TALLY + k: v for k, v in self.tallies.items()}}
        learner = self._blobs.add(save(tensors)) if tensors else None
        return Base(learner=learner, images=self.images, probes=self.probes.probes)

    def add(
        self, parts: Iterable[tuple[str, Part]], sign: int = 1, with_probes: bool = True
    ) -> None:
        """A class that is left with no image stays until `regroup`."""
        targets = {label: target for target, label in enumerate(self.images)}

        def counted() -> Iterator[tuple[int, object]]:
            for label, part in parts:
                for kind, rows in part.probes.items() if with_probes else ():
                    self.probes.add(label, kind, rows)
                self.add_tally(label, part.tally, sign)
                if part.statistics:
                    self.images[label] = self.images.get(label, 0) + sign * part.statistics.count
                    yield targets.setdefault(label, len(targets)), part.statistics

        assert isinstance(self.learner, Summing)
        self.learner.add_statistics(counted(), sign)

    def absorb(self, other: "Total") -> None:
        """Of the same method, and with its files in the same place."""
        assert isinstance(self.learner, Summing)
        for label, count in other.images.items():
            self.images[label] = self.images.get(label, 0) + count
        if other.images:
            places = {label: place for place, label in enumerate(self.images)}
            self.learner.absorb(other.learner, [places[label] for label in other.images])
        for label, tally in other.tallies.items():
            self.add_tally(label, tally)
        self.probes.absorb(other.probes)

    def add_tally(self, label: str, tally: Floats | None, sign: int = 1) -> None:
        if (total := added(self.tallies.pop(label, None), tally, sign)) is not None:
            self.tallies[label] = total

    def regroup(self, renamed: Callable[[str], str | None] = str) -> None:
        """Classes that get one name become one. Those with none, or with no image, go."""
        groups = defaultdict(list)
        for place, (label, images) in enumerate(self.images.items()):
            if images > 0 and (name := renamed(label)):
                groups[name].append(place)
        self._regroup(groups)
        tallies, self.tallies = self.tallies, {}
        for label, tally in tallies.items():
            if name := renamed(label):
                self.add_tally(name, tally)
        for label in list(self.probes.probes):
            if (name := renamed(label)) != label:
                self.probes.move(label, name)

    def _regroup(self, groups: dict[str, list[int]]) -> None:
        assert isinstance(self.learner, Editable)
        counts = list(self.images.values())
        if counts:
            self.learner.regroup(list(groups.values()), counts)
        self.images = {name: sum(counts[each] for each in group) for name, group in groups.items()}
