"""Carry, our own recipe for learning from scratch. docs/explanation/results.md measures its parts.

Old classes are Gaussians over features from every depth of the backbone, of each image and its
mirror image. A batch trains for as long as its share of all images so far, with the features held
near the old ones. Then the Gaussians are carried across to the new features by a linear map, and
the head is worked out from them.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.contract import Tensors
from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.consolidating import CarrySettings
from onceseen_trainer.learners.trained.memory.class_statistics import (
    add_statistics,
    pooled_discriminant,
)
from onceseen_trainer.learners.trained.memory.drift import linear_drift
from onceseen_trainer.learners.trained.network_method import NetworkMethod
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images

LOGIT_SCALE = 3
SMOOTHING = 0.1
HOLD_WEIGHT = 15
CAUTION = 0.1
SHRINKAGE = 0.1
LEAST_SHARE = 0.125


class Carry(NetworkMethod):
    paper = tuned = Recipe(learning_rate=1.5e-3, later_learning_rate=1e-3, freeze_norm=True)

    def __init__(self, settings: CarrySettings, tensors: Tensors) -> None:
        self.left_out = settings.carry_without
        self.every_depth = self.left_out != "depths"
        may_mirror = self.tuned.under(settings).augmentation == "standard"
        self.sides = (False, True) if may_mirror and self.left_out != "mirrors" else (False,)
        super().__init__(settings, tensors)

    def epochs_for(self, images: Images, operations_per_image: float) -> int:
        earlier = float(self.memory["counts"].sum()) / len(self.sides) if self.old_classes else 0
        share = 1 if self.left_out == "shares" else len(images) / (len(images) + earlier)
        epochs = max(round(share * super().epochs_for(images, operations_per_image)), 1)
        # One class has no other to be told from.
        return epochs if share >= LEAST_SHARE and len(self.present) > 1 else 0

    def losses(self, step: Step) -> Terms:
        features = self.features(step.images)
        logits = LOGIT_SCALE * self.network.logits(features)[:, self.present]
        labels = torch.searchsorted(self.present, step.targets)
        terms = {"classes": cross_entropy(logits, labels, label_smoothing=SMOOTHING)}
        if self.old_classes and self.left_out != "holding":
            change = features - self.old_features(step.images)
            spread = self.memory["scatter"].trace() / self.memory["counts"].sum()
            terms["drift"] = HOLD_WEIGHT * change.square().sum(1).mean() / spread.clamp(min=1e-3)
        return terms

    def remember(self, images: Images) -> None:
        def features(old: bool) -> Tensor:
            return torch.cat([self.features_of(images, old, side) for side in self.sides])

        after, targets = features(old=False), np.tile(images.targets, len(self.sides))
        if self.old_classes and self.has_moved and self.left_out != "carrying":
            matrix, offset = linear_drift(features(old=True), after, CAUTION)
            self.memory["means"] = self.memory["means"] @ matrix + offset
            self.memory["scatter"] = matrix.T @ self.memory["scatter"] @ matrix
        add_statistics(self.memory, after, targets, self.classes, covariance="pooled")

    def served_head(self) -> tuple[Tensor, Tensor]:
        shrinkage = 1 if self.left_out == "covariance" else SHRINKAGE
        weights, _ = pooled_discriminant(self.memory, shrinkage)
        # By angle in the whitened space, as `prototype` chooses.
        centre = self.memory["means"].mean(0)
        lengths = (weights * (self.memory["means"] - centre)).sum(1).clamp(min=1e-12).sqrt()
        weights = weights * (lengths.mean() / lengths)[:, None]
        return weights, -weights @ centre
