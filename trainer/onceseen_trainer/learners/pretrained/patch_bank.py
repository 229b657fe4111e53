"""The learner for flaws: a bank for each label."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from onceseen_trainer.learners.banks import Bank, Sample
from onceseen_trainer.learners.contract import Batch, Groups, Tensors
from onceseen_trainer.learners.patch_sets import Patches
from onceseen_trainer.learners.rows import RowView


@dataclass(frozen=True)
class PartRows(RowView):
    """A file with each photo's look and then its patches. A slot is the row of a look."""

    # All by slot: the number of patches, those that a box marks, and the photos from the inbox.
    sizes: Mapping[int, int] = field(default_factory=dict)
    marked: Mapping[int, NDArray[np.bool_]] = field(default_factory=dict)
    picked: frozenset[int] = frozenset()
    # A bank is asked for twice, for the total and for the lesson.
    banks: dict[tuple[int, ...], Bank] = field(default_factory=dict)

    def whole(self, row: int) -> Sample:
        slot, (width,) = self.slots[row], self.row_shape
        size, start = (self.sizes[slot] + 1) * width, slot * width
        rows: Patches = np.fromfile(self.file.path, np.int8, size, offset=start).reshape(-1, width)
        return Sample(rows[0], rows[1:], slot in self.picked)

    def teaching(self, row: int) -> Sample:
        photo, marked = self.whole(row), self.marked.get(self.slots[row])
        return photo if marked is None else photo._replace(patches=photo.patches[marked])


class PatchBank:
    """Which label means good is not its to know, so the task solves what is served."""

    frozen = True
    subtracts_lessons = False

    def __init__(self, tensors: Tensors) -> None:
        by_target: dict[int, dict[str, NDArray[np.generic]]] = {}
        for name, tensor in tensors.items():
            target, _, own = name.partition(".")
            by_target.setdefault(int(target), {})[own] = tensor
        self.banks = {n: bank for n, own in by_target.items() if (bank := Bank.from_tensors(own))}

    def tensors(self) -> Tensors:
        banks = self.banks.items()
        return {f"{n}.{name}": each for n, bank in banks for name, each in bank.tensors().items()}

    def constants(self) -> Tensors:
        return {}

    def learn(self, batch: Batch) -> None:
        assert batch.embeddings is not None
        for target in dict.fromkeys(batch.targets.tolist()):
            bank = self.summarise(
                batch.embeddings, np.flatnonzero(batch.targets == target).tolist()
            )
            self.add_statistics([(target, bank)], 1)

    def summarise(self, embeddings: RowView, rows: Sequence[int]) -> Bank | None:
        if not rows:
            return None
        assert isinstance(embeddings, PartRows)
        if (key := tuple(rows)) not in embeddings.banks:
            bank = Bank.of(embeddings[rows], lambda n: embeddings.teaching(rows[n]))
            embeddings.banks[key] = replace(bank, photos=lambda: map(embeddings.whole, rows))
        return embeddings.banks[key]

    def add_statistics(self, parts: Iterable[tuple[int, Bank | None]], sign: int) -> None:
        for target, part in parts:
            if part and (bank := self.banks.pop(target, Bank()).plus(part, sign)):
                self.banks[target] = Bank(bank.groups)

    def absorb(self, other: "PatchBank", targets: Sequence[int]) -> None:
        self.add_statistics(((targets[own], bank) for own, bank in other.banks.items()), 1)

    def regroup(self, groups: Groups, images: Sequence[int] = ()) -> None:
        banks, self.banks = self.banks, {}
        for target, group in enumerate(groups):
            self.add_statistics(((target, banks.get(each)) for each in group), 1)
