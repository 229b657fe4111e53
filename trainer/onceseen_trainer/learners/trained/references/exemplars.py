"""What the yardsticks share that keep a few images of each class, and train on them again."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from onceseen_trainer.learners.trained.memory.class_statistics import by_class
from onceseen_trainer.learners.trained.network_method import NetworkMethod
from onceseen_trainer.learners.trained.references import ExemplarSettings
from onceseen_trainer.learners.trained.references.joint import Joint
from onceseen_trainer.learners.trained.training.images import Images

_TARGET_BYTES = 8
_LOGIT_SCALE = 20


class Exemplars(Joint):
    settings: ExemplarSettings

    def remember(self, images: Images) -> None:
        """Keeps the images that best stand for each class, and their mean feature."""
        self.memory["means"] = torch.zeros(self.classes, self.network.width)
        targets, share = self.training_images.targets, self.share(images)
        kept, means = [], []
        for target, features in by_class(
            normalize(self.features_of(self.training_images)), targets
        ):
            # Kept images are in the order of their herding, so the first are the best.
            is_new = target in images.targets
            chosen = herd(features, share) if is_new else list(range(len(features)))[:share]
            kept.append(np.flatnonzero(targets == target)[chosen])
            means.append(features[chosen].mean(0))
        self.keep(np.concatenate(kept))
        self.memory["means"] = normalize(torch.stack(means))

    def share(self, images: Images) -> int:
        return share_of_budget(
            self, self.settings, images.image_bytes, images.image_bytes, "pixels"
        )

    def nearest_mean_head(self) -> tuple[Tensor, Tensor]:
        """For features of unit length."""
        return _LOGIT_SCALE * self.memory["means"], torch.zeros(self.classes)


def share_of_budget(
    method: NetworkMethod, settings: ExemplarSettings, image_bytes: int, row_bytes: int, rows: str
) -> int:
    """How many rows each class may keep in `method.memory[rows]`, beside their targets."""
    row_bytes += _TARGET_BYTES
    if not settings.bytes_kept:
        room = settings.exemplars * (image_bytes + _TARGET_BYTES)
        return max(room // row_bytes // method.classes, 1)
    rest = {name: each for name, each in method.memory.items() if name not in (rows, "targets")}
    taken = _bytes(method.network.state_dict()) + _bytes(rest)
    return max((settings.bytes_kept - taken) // row_bytes // method.classes, 1)


def _bytes(tensors: Mapping[str, Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors.values())


def herd(features: Tensor, count: int) -> list[int]:
    """Each next row is the one that brings the mean of those chosen nearest to the mean of all."""
    features = features.cpu()
    offsets, total, chosen = features - features.mean(0), torch.zeros(features.shape[1]), []
    costs = offsets.square().sum(1)
    for _ in range(min(count, len(features))):
        row = int((costs + 2 * offsets @ total).argmin())
        chosen.append(row)
        total += offsets[row]
        costs[row] = torch.inf
    return chosen
