"""A batch's images as mini-batches on the device."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from onceseen_protocol.images import Pixels
from onceseen_protocol.parallel import map_in_threads
from onceseen_trainer.learners.contract import Targets
from onceseen_trainer.learners.rows import RowView
from onceseen_trainer.learners.trained.training.augmentation import augmented

# Any more than this stays in the spool, and is read again in each epoch.
RESIDENT_BYTES = 1_000_000_000
_ROWS_PER_COPY = 256


class Images:
    """Pixels stay uint8, as [image, height, width, 3], until a step needs them."""

    augmented = staticmethod(augmented)

    def __init__(
        self, parts: Sequence[tuple[RowView | NDArray[Any], Targets]], device: torch.device
    ) -> None:
        self.parts = [(pixels, targets) for pixels, targets in parts if len(targets)]
        self.targets = np.concatenate([targets for _, targets in self.parts])
        self.device = device
        self._starts = np.cumsum([0, *(len(targets) for _, targets in self.parts)])
        self._example = self.parts[0][0][:1][0]
        self._resident: Tensor | None = None

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def image_bytes(self) -> int:
        return int(self._example.nbytes)

    def beside(self, pixels: Pixels, targets: Targets) -> "Images":
        return Images([*self.parts, (pixels, targets)], self.device)

    def only(self, rows: Targets) -> "Images":
        """A copy in memory."""
        return Images([(self.read(rows), self.targets[rows])], self.device)

    def read(self, rows: Targets) -> Pixels:
        pixels = np.empty((len(rows), *self._example.shape), self._example.dtype)
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        for owner, (part, _) in enumerate(self.parts):
            pixels[owners == owner] = part[(rows[owners == owner] - self._starts[owner]).tolist()]
        return pixels

    def steps_per_epoch(self, batch_size: int) -> int:
        return math.ceil(len(self) / batch_size)

    def epoch(self, batch_size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Full mini-batches, with equally many images of each class. For even classes that is a
        plain shuffle; a small class among large ones repeats."""
        wanted = self.steps_per_epoch(batch_size) * min(batch_size, len(self))
        by_class = [np.flatnonzero(self.targets == target) for target in np.unique(self.targets)]
        share = math.ceil(wanted / len(by_class))
        rows = np.concatenate([np.resize(_shuffled(each), share) for each in by_class])
        return self.batches(_shuffled(rows)[:wanted], batch_size)

    def batches(self, rows: Targets, batch_size: int) -> Iterator[tuple[Tensor, Tensor]]:
        targets = self._to_device(torch.from_numpy(self.targets[rows])).split(batch_size)
        if (resident := self._on_device()) is not None:
            indices = self._to_device(torch.from_numpy(rows)).split(batch_size)
            return zip((resident[each] for each in indices), targets, strict=True)
        groups = (rows[start : start + batch_size] for start in range(0, len(rows), batch_size))
        read_ahead = map_in_threads(self.read, groups, threads=1)
        return zip((self._to_device(torch.from_numpy(p)) for p in read_ahead), targets, strict=True)

    def _on_device(self) -> Tensor | None:
        if self._resident is None and len(self) * self.image_bytes <= RESIDENT_BYTES:
            example = torch.tensor(self._example)
            pixels = example.new_empty((len(self), *example.shape), device=self.device)
            for start in range(0, len(self), _ROWS_PER_COPY):
                rows = np.arange(start, min(start + _ROWS_PER_COPY, len(self)))
                pixels[start : start + len(rows)] = torch.from_numpy(self.read(rows))
            self._resident = pixels
        return self._resident

    def _to_device(self, tensor: Tensor) -> Tensor:
        if self.device.type != "cuda":
            return tensor.to(self.device)
        # Only a copy from pinned memory lets the GPU keep working.
        return tensor.pin_memory().to(self.device, non_blocking=True)


def _shuffled(rows: Targets) -> Targets:
    shuffled: Targets = rows[torch.randperm(len(rows)).numpy()]
    return shuffled
