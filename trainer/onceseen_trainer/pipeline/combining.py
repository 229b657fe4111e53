"""Adding up several sites' lessons, so that a photo which more than one has learned counts once.

It starts from nothing each time, so a repeat adds nothing, and what a site has undone goes."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from safetensors.numpy import save

from onceseen_protocol.errors import OnceseenError
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.images import SHAPES, Learned
from onceseen_trainer.home.parts import Part, read_lesson, write_lesson
from onceseen_trainer.home.site import Images, Site, site_of
from onceseen_trainer.home.state import Base, Combination, Lesson
from onceseen_trainer.learners.contract import Summing
from onceseen_trainer.learners.scores import KnownClass
from onceseen_trainer.pipeline.total import Total
from onceseen_trainer.pipeline.unlike import unlike_things


@dataclass(frozen=True)
class Combined:
    combination: Combination
    images: Images
    # The photos that could not be kept from counting twice, and those with two labels.
    twice: int
    disputed: int


def combined(home: Home, sites: Mapping[str, Site], files: Blobs) -> Combined:
    """`files` has the sites' files, and gets the result's. The home's own lessons stay."""
    state, setup = home.state(), home.setup()
    assert setup
    pool, before = _Pool(home, files, next(iter(sites.values()))), home.images.in_order()
    # The largest first, since one base may hold all of another.
    for name, site in sorted(sites.items(), key=lambda each: -sum(each[1].base.images.values())):
        pool.add_base(name, site)
    if state.classes:
        own = site_of(home)
        lessons = tuple(each for each in own.lessons if not own.origins[each.id].site)
        pool.add_lessons("", own.model_copy(update={"lessons": lessons}), home.blobs)
    for name, site in sites.items():
        pool.add_lessons(name, site, files)
    origins = home.lessons.origins()
    gone = [before[digest] for digest in before.keys() - pool.images.keys()]
    if any(not origins[row.lesson].site for row in gone if row.lesson in origins):
        raise OnceseenError(
            f"Nothing was changed: {home.path} has old lessons of its own, which this would lose. "
            "Name it as one of the homes to combine, and choose a new --home."
        )
    changed = {row.label for digest, row in before.items() if pool.images.get(digest) != row}
    labels = {row.label for row in pool.images.values()}
    combination = Combination(
        sites=tuple(sites),
        after_version=state.version,
        base=pool.base.saved(),
        lessons=tuple(pool.lessons.values()),
        classes=_classes(
            [k for k in state.classes if k.name in labels], sites.values(), pool.aliases
        ),
        remeasured=tuple(sorted(changed)),
        findings=tuple(unlike_things(sites, files)),
    )
    return Combined(combination, pool.images, len(pool.twice), len(pool.disputed))


class _Pool:
    def __init__(self, home: Home, files: Blobs, first: Site) -> None:
        self._home, self._files, self._setup = home, files, first.setup
        # A class that was renamed or merged here stays so.
        self.aliases = {a: k.name for k in home.state().classes for a in _own_of(k).aliases}
        learner = Total(files, first.setup, first.base).learner
        assert isinstance(learner, Summing)
        constants = files.add(save(dict(learner.constants())))
        self.base = Total(files, first.setup, Base(learner=constants))
        self.lessons: dict[int, Lesson] = {}
        self.images: Images = {}
        self.twice, self.disputed = set[bytes](), set[bytes]()

    def add_base(self, name: str, site: Site) -> None:
        separate = {lesson.id for lesson in site.lessons}
        if self._claim(
            name, site, {d: r for d, r in site.learned().items() if r.lesson not in separate}
        ):
            (base := Total(self._files, site.setup, site.base)).regroup(self._renamed)
            self.base.absorb(base)

    def add_lessons(self, name: str, site: Site, files: Blobs) -> None:
        images: dict[tuple[int, str], Images] = defaultdict(dict)
        for digest, row in site.learned().items():
            images[row.lesson, row.label][digest] = row
        for lesson in site.lessons:
            number = self._id_of(name, site, lesson.id)
            labels = [
                label
                for label in dict.fromkeys(lesson.labels)
                if self._claim(name, site, images[lesson.id, label])
            ]
            if not labels:
                continue
            parts = self._parts(files, lesson, [*labels, SHAPES], number)
            if written := write_lesson(self._files, number, parts):
                self.lessons[number] = written

    def _parts(
        self, files: Blobs, lesson: Lesson, labels: Collection[str], number: int
    ) -> Iterator[tuple[str, Part]]:
        """Two copies of one home may each have kept another part of a lesson."""
        if earlier := self.lessons.get(number):
            yield from read_lesson(self._files, earlier)
            labels = set(labels) - {SHAPES}
        for label, part in read_lesson(files, lesson, labels):
            # A photo that teaches elsewhere must not measure.
            rows = part.probes.get("eval", {})
            eval = {
                d: rows[d] for d in rows if d not in self.images or self.images[d].split == "eval"
            }
            yield self._renamed(label), replace(part, probes=part.probes | {"eval": eval})

    def _claim(self, name: str, site: Site, images: Images) -> bool:
        """Says whether to take the statistics of these images, which can only be taken together."""
        known = images.keys() & self.images.keys()
        self.disputed.update(
            d for d in known if self.images[d].label != self._renamed(images[d].label)
        )
        new = {digest: row for digest, row in images.items() if digest not in known}
        numbers = {n: self._id_of(name, site, n) for n in {row.lesson for row in new.values()}}
        for digest, (label, split, lesson) in new.items():
            self.images[digest] = Learned(self._renamed(label), split, numbers[lesson])
        if new:
            self.twice.update(digest for digest in known if images[digest].split == "train")
        return bool(new)

    def _id_of(self, name: str, site: Site, lesson: int) -> int:
        """The same each time, and through any other combined home."""
        # A batch that only measured had no row in the first release.
        home, origin = self._home, site.origins.get(lesson) or next(iter(site.origins.values()))
        if not (number := home.lessons.id_of(origin)):
            with home.transaction():
                origin = origin.model_copy(update={"site": origin.site or name})
                home.lessons.add_from(origin, number := home.batches.spare_id())
        return number

    def _renamed(self, label: str) -> str:
        return self.aliases.get(label, label)


def _own_of(known: KnownClass) -> KnownClass:
    """Without what the sites gave it, which may have changed there."""
    aliases = tuple(each for each in known.aliases if each not in known.site_aliases)
    metadata = {k: v for k, v in known.metadata.items() if k not in known.site_keys}
    return known.model_copy(update={"aliases": aliases, "metadata": metadata})


def _classes(
    before: list[KnownClass], sites: Collection[Site], aliases: Mapping[str, str]
) -> tuple[KnownClass, ...]:
    """The first site's metadata wins. A new class is paused if it is so wherever it is known."""
    own, found = {known.name: _own_of(known) for known in before}, defaultdict(list)
    for each in (each for site in sites for each in site.classes):
        found[aliases.get(each.name, each.name)].append(each)
    taken, ids, classes = {*own, *found, *aliases}, {known.id for known in before}, []
    for name in own | found:
        if not (known := own.get(name)):
            first, paused = found[name][0], all(each.paused for each in found[name])
            # Two copies of one home may have given one class two names.
            number = "" if first.id in ids else first.id
            about = first.model_dump(include={"images", "first_version", "first_batch"})
            ids.add((known := KnownClass(name=name, id=number, paused=paused, **about)).id)
        metadata = {k: v for each in (known, *found[name][::-1]) for k, v in each.metadata.items()}
        more = tuple(sorted({a for each in found[name] for a in each.aliases} - taken))
        taken.update(more)
        keys = tuple(sorted({key for each in found[name] for key in each.metadata}))
        changes = {"metadata": metadata, "aliases": (*known.aliases, *more)}
        changes |= {"site_aliases": more, "site_keys": keys}
        classes.append(known.model_copy(update=changes))
    return tuple(classes)
