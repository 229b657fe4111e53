"""BiC: bias correction (Wu et al., CVPR 2019). It trains as WA does, but on all except a few images
of each class. Those then fit one scale and one shift for the new classes' logits, which are
multiplied into the head."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.trained.references.wa import Wa
from onceseen_trainer.learners.trained.training.images import Images

_IMAGES_PER_HELD_OUT = 10
# Towards no correction, which a few images that are all answered rightly would leave without bound.
CAUTION = 0.05


class Bic(Wa):
    def prepare(self, images: Images) -> Images:
        images = super().prepare(images)
        self.held_out: Images | None = None
        counts = np.bincount(images.targets)
        if not 0 < self.old_classes < self.classes or counts.min() < 2:
            return images
        each = max(counts.min() // _IMAGES_PER_HELD_OUT, 1)
        # The last of a class's kept images stand for it least, and so are missed least.
        rows = [np.flatnonzero(images.targets == target)[-each:] for target in range(self.classes)]
        self.held_out = images.only(np.concatenate(rows))
        return images.only(np.setdiff1d(np.arange(len(images)), rows))

    def correct_head(self) -> None:
        if not self.held_out:
            return
        logits = self.network.logits(self.features_of(self.held_out)).detach().cpu()
        scale, shift = correction(logits, torch.from_numpy(self.held_out.targets), self.old_classes)
        with torch.no_grad():
            self.network.head.weight[self.old_classes :].mul_(scale)
            self.network.head.bias[self.old_classes :].mul_(scale).add_(shift)


def correction(logits: Tensor, targets: Tensor, old_classes: int) -> list[float]:
    """The scale and the shift."""
    change = torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.LBFGS([change], max_iter=50, line_search_fn="strong_wolfe")
    old, new = logits.tensor_split([old_classes], dim=1)

    def loss() -> Tensor:
        optimizer.zero_grad()
        corrected = torch.cat([old, (1 + change[0]) * new + change[1]], 1)
        total = cross_entropy(corrected, targets) + CAUTION * change.square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    return [1 + change[0].item(), change[1].item()]
