"""Solving one product's bank for serving: its flaw patches, its threshold and its ONNX graph.

A patch's score is its distance to the nearest good patch. That is raised, and never lowered, where
a named flaw is nearly as near, so a kind that was never taught keeps its score. The constants were
chosen on the validation photos of three products."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from onceseen_protocol.models.flaws import Inspected
from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.encoders.onnx_graphs import build_graph, linear_head
from onceseen_trainer.learners.banks import FEW_PHOTOS, Bank, Group, Sample
from onceseen_trainer.learners.patch_sets import (
    SAME,
    Patches,
    distances,
    in_no_order,
    typical,
    unit,
)

# A part's score is the mean of so many patches'.
WORST = 4
_PATCHES_OF_A_FLAW, _MOST_FLAW_PATCHES = 12, 2048
_REACH, _POWER, _LEAST_DISTANCE = 1.3, 0.75, 0.05
# With one good photo there is none to try it on.
_USUAL_THRESHOLD = 0.3
_LEAST_THRESHOLD = 0.02
_MOST_MARGIN = 1.5
_STRAY_SHARE, _STRAY_GAP = 0.1, 1.5
# A product of a few photos may be strays of another, and must be this much nearer to take a part.
_HANDICAP = 0.1


class _Candidates(NamedTuple):
    """The patches of one kind's samples."""

    patches: Patches
    # Each one's nearest good patch, how far that is, and how far it must be to count as a flaw.
    nearest: NDArray[np.intp]
    gaps: Floats
    needed: Floats


class Inspector:
    def __init__(self, good: Group, flaws: Mapping[str, Sequence[Sample]], budget: float) -> None:
        """Given the samples of this product's flaws, by kind."""
        self.good, self.flaws, self._budget, self._bank = good, flaws, budget, unit(good.patches)
        # The inbox takes the worst of the good parts, which would push the threshold ever higher.
        self.samples = [s for s in good.samples if not s.is_picked] if good.count > 1 else []
        self._gaps: dict[tuple[bytes, bool], Floats] = {}
        self._owned: dict[bytes, NDArray[np.bool_]] = {}
        self._left_out: dict[tuple[bytes, str | None], Inspected] = {}
        usual = np.median([_mean_of_worst(self._to_good(s, True)) for s in self.samples] or [0])
        most = max(_MOST_FLAW_PATCHES // max(len(flaws), 1), 1)
        self._candidates = {kind: self._candidates_in(own, usual) for kind, own in flaws.items()}
        self._kinds = {
            kind: typical(in_no_order(own.patches[own.gaps >= own.needed]), most)[0]
            for kind, own in self._candidates.items()
        }
        self._units = {kind: unit(patches) for kind, patches in self._kinds.items()}

    def _candidates_in(self, samples: Sequence[Sample], usual: np.floating) -> _Candidates:
        """A photo's flaw is its oddest patches, if they are odder than a good part's worst."""
        parts = []
        for sample in samples:
            cosines = unit(sample.patches) @ self._bank.T
            gaps = 1 - cosines.max(axis=1).clip(min=0)
            needed = min(max(np.sort(gaps)[-_PATCHES_OF_A_FLAW:][0], usual), gaps.max())
            parts.append((sample.patches, cosines.argmax(axis=1), gaps, np.full_like(gaps, needed)))
        return _Candidates(*map(np.concatenate, zip(*parts, strict=True)))

    def _flaws_without(self, good: Sample) -> list[Floats]:
        """Each kind's patches, had this photo not taught. Nothing that is like its own odd spots
        could be taken for a flaw while it did, and a new part has no such shelter."""
        is_own = self._own(good)
        kinds, others = [], self._bank[~is_own]
        for kind, own in self._candidates.items():
            sheltered = is_own[own.nearest] & (own.gaps < own.needed)
            rows = unit(own.patches[sheltered])
            more = rows[distances(rows, others) >= own.needed[sheltered]]
            kinds.append(np.vstack([self._units[kind], more]))
        return kinds

    def _to_good(self, sample: Sample, is_good: bool) -> Floats:
        if (key := (sample.patches.tobytes(), is_good)) not in self._gaps:
            others = self._bank[~self._own(sample)] if is_good else self._bank
            self._gaps[key] = distances(unit(sample.patches), others)
        return self._gaps[key]

    def _own(self, good: Sample) -> NDArray[np.bool_]:
        """The bank's patches that came from this photo."""
        if (key := good.patches.tobytes()) not in self._owned:
            self._owned[key] = distances(self._bank, unit(good.patches)) <= 1 - SAME
        return self._owned[key]

    def run(self, patches: Floats) -> Inspected:
        to_kinds = [distances(patches, own) for own in self._units.values()]
        return self._inspected(distances(patches, self._bank), to_kinds)

    def left_out(self, sample: Sample, kind: str | None) -> Inspected:
        """As if its photo had not taught that kind of flaw or, with none, what is good."""
        if (key := (sample.patches.tobytes(), kind)) not in self._left_out:
            patches, is_good = unit(sample.patches), not kind
            kinds = self._flaws_without(sample) if is_good and self._units else self._units.values()
            to_kinds = [
                distances(patches, own, name == kind)
                for name, own in zip(self._units, kinds, strict=True)
            ]
            self._left_out[key] = self._inspected(self._to_good(sample, is_good), to_kinds)
        return self._left_out[key]

    def _inspected(self, to_good: Floats, to_kinds: Sequence[Floats]) -> Inspected:
        scores = to_good
        if to_kinds:
            nearness = _REACH * to_good / np.min(to_kinds, axis=0).clip(min=_LEAST_DISTANCE)
            scores = to_good * nearness.clip(min=1) ** _POWER
        worst = np.argsort(-scores)[:WORST]
        gaps = np.column_stack([to_good, *to_kinds])[worst].mean(axis=0)
        return Inspected(scores, _mean_of_worst(scores), gaps)

    @cached_property
    def threshold(self) -> float:
        return threshold_for([self.left_out(s, None).score for s in self.samples], self._budget)

    def export(self) -> bytes:
        sets = [self.good.patches, *self._kinds.values()]
        floats = {"one": 1, "reach": _REACH, "power": _POWER, "least": _LEAST_DISTANCE}
        whole = {"n0": [0], "n1": [1], "end": [len(sets)], "most": [WORST]}
        constants = {name: np.array(value, np.float32) for name, value in floats.items()}
        constants |= {name: np.array(value, np.int64) for name, value in whole.items()}
        constants |= {f"steps{n}": np.ascontiguousarray(each.T) for n, each in enumerate(sets)}
        body = "".join(_NEAREST.format(n=n) for n in range(len(sets)))
        body += f"gaps = Concat <axis = 1> ({', '.join(f'gap{n}' for n in range(len(sets)))})"
        body += (_RAISED if self._kinds else "\ncolumn = Identity(gap0)") + _WORST
        outputs = f"float[patches] patch_scores, float[1] score, float[{len(sets)}] distances"
        signature = f"bank (float[patches, {self._bank.shape[1]}] embedding) => ({outputs})"
        used = {name: value for name, value in constants.items() if name in body}
        return build_graph(signature, body, used)


def threshold_for(scores: Sequence[float], budget: float) -> float:
    """The score that a new good part passes with this chance of failing."""
    if (count := len(scores := _without_strays(scores))) < 2:
        return _USUAL_THRESHOLD
    threshold = float(np.quantile(scores, 1 - budget, method="weibull"))
    if budget * (count + 1) < 1:
        # Too few reach so far out, so their logarithms are taken to be normal.
        logs = np.log(np.clip(scores, _LEAST_THRESHOLD, None))
        spread = logs.std(ddof=1) * (1 + 1 / count) ** 0.5
        beyond = logs.mean() + special.stdtrit(count - 1, 1 - max(budget, 1e-6)) * spread
        threshold = max(threshold, np.exp(min(beyond, logs.max() + np.log(_MOST_MARGIN))))
    return max(float(threshold), _LEAST_THRESHOLD)


def _without_strays(scores: Sequence[float]) -> list[float]:
    """A few that stand far above all the rest are of flawed parts that were taught as good. Among
    few photos, one of those would be the threshold."""
    rising = sorted(scores)
    for end in range(len(rising) - int(_STRAY_SHARE * len(rising)), len(rising)):
        if rising[end] > _STRAY_GAP * max(rising[end - 1], _LEAST_THRESHOLD):
            return rising[:end]
    return rising


def _mean_of_worst(scores: Floats) -> float:
    return float(np.sort(scores)[-WORST:].mean())


class Inspectors:
    """One for each product that has good photos. A flaw belongs to the nearest."""

    def __init__(self, good: Bank, flaws: Mapping[str, Bank], budget: float) -> None:
        groups = [group for group in good.groups if len(group.patches)]
        self._looks = unit(np.stack([group.look for group in groups]))
        self._handicaps = np.array([_HANDICAP * (group.count < FEW_PHOTOS) for group in groups])
        own: list[dict[str, list[Sample]]] = [{} for _ in groups]
        for kind, bank in flaws.items():
            for sample in (each for group in bank.groups for each in group.samples):
                own[self.number_for(sample.look)].setdefault(kind, []).append(sample)
        self.each = [Inspector(*pair, budget) for pair in zip(groups, own, strict=True)]

    def number_for(self, look: Patches) -> int:
        return int((self._looks @ unit(look) - self._handicaps).argmax())

    def export_head(self) -> bytes:
        return linear_head(self._looks.T, -self._handicaps)


# A runtime works out the bank's directions once, on loading.
_NEAREST = """
    wide{n} = Cast <to = 1> (steps{n})
    bank{n} = LpNormalization <axis = 0> (wide{n})
    cosines{n} = MatMul(embedding, bank{n})
    best{n} = ReduceMax(cosines{n}, n1)
    near{n} = Relu(best{n})
    gap{n} = Sub(one, near{n})
"""
_RAISED = """
    to_kinds = Slice(gaps, n1, end, n1)
    to_flaw = ReduceMin(to_kinds, n1)
    safe = Max(to_flaw, least)
    reached = Mul(gap0, reach)
    nearness = Div(reached, safe)
    over_one = Max(nearness, one)
    factor = Pow(over_one, power)
    column = Mul(gap0, factor)
"""
_WORST = """
    patch_scores = Squeeze(column, n1)
    highest, worst = TopK(patch_scores, most)
    score = ReduceMean(highest, n0)
    their_gaps = Gather(gaps, worst)
    distances = ReduceMean <keepdims = 0> (their_gaps, n0)
"""
