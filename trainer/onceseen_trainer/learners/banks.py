"""What some photos of parts teach under one label: each product's typical patches.

A bank does not depend on its label, so a lesson can be relabelled without its photos."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.learners.patch_sets import (
    SAME,
    Patches,
    distances,
    in_no_order,
    typical,
    unit,
)

# Looks with this cosine are of one product. Three real products lay at up to 0.81 from each other,
# and 99% of their photos at over 0.85 from their own.
SAME_PRODUCT = 0.82
MOST_PRODUCTS = 32
# Patches gather up to the second number, and are then cut down to the first.
_TYPICAL, MOST_PATCHES = 4096, 5120
_PATCHES_AT_ONCE = 40_000
MOST_SAMPLES = 200
_ODD_PATCHES = 64
# Among fewer photos, it cannot be told which of a photo's patches are odd.
FEW_PHOTOS = 8


class Sample(NamedTuple):
    """Of one photo, without its name or its hash. Good ones set the threshold, and flawed ones hold
    the flaws."""

    look: Patches
    patches: Patches
    # It came from the inbox, so it is not typical.
    is_picked: bool = False

    @property
    def rank(self) -> bytes:
        return hashlib.sha256(self.look.tobytes()).digest()


@dataclass(frozen=True)
class Group:
    """The photos of one product."""

    count: int
    # The sum of their looks.
    look: Floats
    patches: Patches
    # No patch that was left out lay farther than this from those that were kept.
    radius: float = 0
    samples: tuple[Sample, ...] = ()

    @classmethod
    def of(cls, photos: Sequence[Sample]) -> "Group":
        look = unit(np.stack([each.look for each in photos])).sum(axis=0, dtype=np.float64)
        return cls(len(photos), look, np.vstack([each.patches for each in photos]), 0, (*photos,))

    def plus(self, other: "Group") -> "Group":
        """Only patches that the larger does not cover join it, so a small lesson is quick."""
        large, small = (self, other) if self.count >= other.count else (other, self)
        is_new = distances(unit(small.patches), unit(large.patches)) > max(large.radius, 1 - SAME)
        patches = np.vstack([large.patches, small.patches[is_new]])
        samples = *self.samples, *other.samples
        about = self.count + other.count, self.look + other.look
        return Group(*about, patches, large.radius, samples).bounded()

    def minus(self, photo: Sample) -> "Group":
        """The samples' patches make up for those that it had stood for."""
        own = unit(photo.patches)
        suspects = [s for s in self.samples if unit(s.look) @ unit(photo.look) > SAME]
        match = min(suspects, key=lambda s: distances(unit(s.patches), own).mean(), default=None)
        if match and distances(unit(match.patches), own).mean() > 1 - SAME:
            match = None
        samples = tuple(each for each in self.samples if each is not match)
        rest = self.patches[distances(unit(self.patches), own) > 1 - SAME]
        return Group(self.count - 1, self.look - unit(photo.look), rest, self.radius, samples)

    def refilled(self) -> "Group":
        others = np.vstack([self.patches[:0], *(each.patches for each in self.samples)])
        return self.plus(Group(0, 0 * self.look, others))

    def bounded(self) -> "Group":
        patches, radius = self.patches, self.radius
        if len(patches) > MOST_PATCHES:
            patches, radius = typical(in_no_order(patches), _TYPICAL)
        usual = sorted((s for s in self.samples if not s.is_picked), key=lambda s: s.rank)
        picked = [each for each in self.samples if each.is_picked]
        samples = [*usual[:MOST_SAMPLES], *picked[-MOST_SAMPLES:]]
        if self.count >= FEW_PHOTOS:
            bank = unit(patches)
            samples = [each._replace(patches=_odd(each.patches, bank)) for each in samples]
        return Group(self.count, self.look, in_no_order(patches), radius, tuple(samples))


def _odd(patches: Patches, bank: Floats) -> Patches:
    """Those that could give a photo its score, and those that it gave the bank. The second must be
    left out again to score it."""
    if len(patches) <= 2 * _ODD_PATCHES:
        return patches
    likeness = unit(patches) @ bank.T
    is_own = likeness.max(axis=0) > SAME
    is_kept = np.isin(np.arange(len(patches)), likeness[:, is_own].argmax(axis=0))
    is_kept[likeness[:, ~is_own].max(axis=1, initial=0).argsort()[:_ODD_PATCHES]] = True
    return patches[is_kept]


def nearest(look: Patches | Floats, looks: Sequence[Floats]) -> tuple[int, float]:
    """With its cosine."""
    cosines = unit(np.stack(looks)) @ unit(look)
    return int(cosines.argmax()), float(cosines.max())


@dataclass(frozen=True)
class Bank:
    groups: tuple[Group, ...] = ()
    # Each whole photo, while it is at hand. Taking photos out needs them.
    photos: Callable[[], Iterable[Sample]] = field(default=tuple, compare=False)

    @property
    def count(self) -> int:
        return sum(group.count for group in self.groups)

    @classmethod
    def of(cls, looks: Patches, read: Callable[[int], Sample]) -> "Bank":
        """Whatever their order. Only some of the photos are in memory at once."""
        order, groups = sorted(range(len(looks)), key=lambda row: looks[row].tobytes()), []
        for rows in by_product(looks[order]):
            first, *others = (
                Group.of(some).bounded() for some in _some(read(order[r]) for r in rows)
            )
            for other in others:
                first = first.plus(other)
            groups.append(first)
        return cls(tuple(groups))

    def plus(self, other: "Bank", sign: int = 1) -> "Bank | None":
        """None if no photo is left."""
        groups = list(self.groups)
        if sign < 0:
            return _without(groups, other.photos())
        for group in other.groups:
            place, cosine = nearest(group.look, [g.look for g in groups]) if groups else (0, 0)
            if cosine >= SAME_PRODUCT or len(groups) >= MOST_PRODUCTS:
                groups[place] = groups[place].plus(group)
            else:
                groups.append(group)
        return Bank(tuple(groups), lambda: (*self.photos(), *other.photos()))

    def tensors(self) -> dict[str, NDArray[Any]]:
        tensors: dict[str, NDArray[Any]] = {}
        for number, group in enumerate(self.groups):
            rows = [row for each in group.samples for row in (each.look[None], each.patches)]
            own = {
                "count": group.count,
                "look": group.look,
                "patches": group.patches,
                "radius": float(group.radius),
                "sample_rows": np.vstack([group.patches[:0], *rows]),
                "sample_sizes": np.array([len(each.patches) + 1 for each in group.samples], int),
                "picked": np.array([each.is_picked for each in group.samples], bool),
            }
            tensors |= {f"{number}.{name}": np.array(value) for name, value in own.items()}
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, NDArray[Any]]) -> "Bank | None":
        groups: list[Group] = []
        while f"{(n := len(groups))}.count" in tensors:
            rows = np.split(tensors[f"{n}.sample_rows"], tensors[f"{n}.sample_sizes"].cumsum())
            picked = tensors[f"{n}.picked"].tolist()
            samples = (Sample(r[0], r[1:], is_so) for r, is_so in zip(rows, picked, strict=False))
            count, radius = int(tensors[f"{n}.count"]), float(tensors[f"{n}.radius"])
            look, patches = tensors[f"{n}.look"], tensors[f"{n}.patches"]
            groups.append(Group(count, look, patches, radius, tuple(samples)))
        return cls(tuple(groups)) if groups else None


def _without(groups: list[Group], photos: Iterable[Sample]) -> Bank | None:
    changed = set()
    for photo in photos:
        left = [place for place, group in enumerate(groups) if group.count]
        if left:
            changed.add(place := left[nearest(photo.look, [groups[each].look for each in left])[0]])
            groups[place] = groups[place].minus(photo)
    rest = tuple(g.refilled() if n in changed else g for n, g in enumerate(groups) if g.count)
    return Bank(rest) if rest else None


def by_product(looks: Patches) -> list[NDArray[np.intp]]:
    """The rows of each."""
    rows, sums = unit(looks), list[Floats]()
    for row in rows:
        place, cosine = nearest(row, sums) if sums else (0, 0)
        if cosine >= SAME_PRODUCT or len(sums) >= MOST_PRODUCTS:
            sums[place] = sums[place] + row
        else:
            sums.append(row)
    # Two photos are less alike than either is to its product, so early ones part too readily.
    while len(sums) > 1:
        cosines = np.triu((means := unit(np.stack(sums))) @ means.T, 1)
        if cosines.max() < SAME_PRODUCT:
            break
        first, second = np.unravel_index(cosines.argmax(), cosines.shape)
        sums[first] = sums[first] + sums.pop(second)
    places = (rows @ unit(np.stack(sums)).T).argmax(axis=1)
    return [np.flatnonzero(places == place) for place in np.unique(places)]


def _some(photos: Iterable[Sample]) -> Iterator[list[Sample]]:
    some: list[Sample] = []
    for photo in photos:
        if sum(len(each.patches) for each in some) >= _PATCHES_AT_ONCE:
            yield some
            some = []
        some.append(photo._replace(patches=in_no_order(photo.patches)))
    yield some
