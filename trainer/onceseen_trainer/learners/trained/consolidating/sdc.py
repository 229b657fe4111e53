"""SDC: semantic drift compensation (Yu et al., CVPR 2020).

An embedding network learns from triplets, and an image goes to the nearest class mean. After each
batch, every old mean moves as the images near it did. The authors start from a trained checkpoint;
here the first batch is learned with a softmax.

Our version measures nearness under one pooled covariance.
"""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.memory.class_statistics import (
    Covariance,
    add_statistics,
    pooled_discriminant,
)
from onceseen_trainer.learners.trained.memory.drift import weighted_shift
from onceseen_trainer.learners.trained.network_method import NetworkMethod
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images

SIGMA = 0.2
MARGIN = 0.1
_LOGIT_SCALE = 16


class Sdc(NetworkMethod):
    paper = Recipe(later_learning_rate=1e-6, schedule="constant", freeze_norm=True)
    tuned = Recipe(learning_rate=2e-3, later_learning_rate=3e-5, freeze_norm=True)
    unit_length = True

    def features(self, images: Tensor) -> Tensor:
        return normalize(super().features(images))

    def old_features(self, images: Tensor) -> Tensor:
        return normalize(super().old_features(images))

    def epochs_for(self, images: Images, operations_per_image: float) -> int:
        """One class makes no triplet."""
        return super().epochs_for(images, operations_per_image) if len(self.present) > 1 else 0

    def losses(self, step: Step) -> Terms:
        features = self.features(step.images)
        if not self.old_classes:
            cosines = features @ normalize(self.network.head.weight).T
            return {"classes": cross_entropy(_LOGIT_SCALE * cosines, step.targets)}
        alignment = (features - self.old_features(step.images)).square().sum() / 2
        return {"triplets": triplet_loss(features, step.targets), "drift": alignment}

    def remember(self, images: Images) -> None:
        after = self.features_of(images)
        if self.old_classes:
            before = self.features_of(images, old=True)
            closeness = -torch.cdist(self.memory["means"], before).square() / (2 * SIGMA**2)
            self.memory["means"] += weighted_shift(closeness, before, after)
        kind: Covariance = None if self.is_paper else "pooled"
        add_statistics(self.memory, after, images.targets, self.classes, kind)

    def served_head(self) -> tuple[Tensor, Tensor]:
        if not self.is_paper:
            return pooled_discriminant(self.memory)
        means = self.memory["means"]
        return _LOGIT_SCALE * 2 * means, -_LOGIT_SCALE * means.square().sum(1)


def triplet_loss(features: Tensor, targets: Tensor) -> Tensor:
    """The mean over every anchor, other image of its class and image of another class."""
    distances = (2 - 2 * features @ features.T).clamp(min=1e-6).sqrt()
    same = (targets[:, None] == targets).float()
    valid = (same - torch.eye(len(same), device=same.device))[:, :, None] * (1 - same)[:, None]
    excess = (distances[:, :, None] - distances[:, None] + MARGIN).relu()
    return (valid * excess).sum() / valid.sum().clamp(min=1)
