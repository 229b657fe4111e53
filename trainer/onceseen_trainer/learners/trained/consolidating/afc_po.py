"""AFC-PO: adaptive feature consolidation with parameter optimisation (Xu, Wu and Zheng).

The weights, the recipe and the two-layer head are the paper's. It has no public code, so the exact
form of each term is our reading, which docs/reference/training.md lists.

Our version holds the features ten times as firmly, and serves a head worked out from the class
statistics. No weighting that we tried kept the trained head level between old classes and new.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from onceseen_trainer.learners.contract import Tensors
from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.consolidating import AfcPoSettings
from onceseen_trainer.learners.trained.memory.class_statistics import (
    add_statistics,
    pooled_discriminant,
)
from onceseen_trainer.learners.trained.memory.importance import Anchors
from onceseen_trainer.learners.trained.network_method import NetworkMethod
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images

SOFT_LABEL_WEIGHT = 100
HELD_WEIGHT = 0.1


class AfcPo(NetworkMethod):
    settings: AfcPoSettings
    paper = Recipe(learning_rate=1e-3, weight_decay=5e-4, schedule="constant")
    tuned = Recipe(
        learning_rate=3e-3, later_learning_rate=1e-3, weight_decay=5e-4, freeze_norm=True
    )

    def __init__(self, settings: AfcPoSettings, tensors: Tensors) -> None:
        self.hidden, self.drift_weight = (256, 1) if settings.variant == "paper" else (None, 10)
        super().__init__(settings, tensors)

    def prepare(self, images: Images) -> Images:
        self.anchors = Anchors(self.network, self.memory)
        return images

    def losses(self, step: Step) -> Terms:
        features = self.features(step.images)
        if self.old_classes and self.settings.afc_features:
            old_features = self.old_features(step.images)
            logits = self.network.logits((features + old_features) / 2)
            old_logits = self.old_network.logits(old_features)
            old_logits = pad(old_logits, (0, self.classes - self.old_classes))
            labels = soft_labels(old_logits, step.targets)
            drift = torch.linalg.vector_norm(features - old_features, dim=1).mean()
            terms = {
                "soft_labels": SOFT_LABEL_WEIGHT * cross_entropy(logits, labels),
                "drift": self.drift_weight * drift,
            }
        else:
            terms = {"classes": cross_entropy(self.network.logits(features), step.targets)}
        if self.old_classes and self.settings.afc_parameters:
            terms["held_weights"] = (self.settings.penalty or HELD_WEIGHT) * self.anchors.penalty()
        return terms

    def remember(self, images: Images) -> None:
        if not self.is_paper:
            features = self.features_of(images)
            add_statistics(self.memory, features, images.targets, self.classes, "pooled")
        if self.settings.afc_parameters:
            keep_importance(self.anchors, self.batch_losses(images))

    def served_head(self) -> tuple[Tensor, Tensor]:
        return super().served_head() if self.is_paper else pooled_discriminant(self.memory)


def soft_labels(old_logits: Tensor, targets: Tensor) -> Tensor:
    return old_logits.scatter_add(1, targets[:, None], torch.ones_like(old_logits)).softmax(1)


def keep_importance(anchors: Anchors, losses: Iterable[Tensor]) -> None:
    """Only the weights whose gradients are larger than the mean are held."""
    sizes = anchors.mean_gradient(losses, torch.abs)
    mean = torch.cat([size.flatten() for size in sizes.values()]).mean().clamp(min=1e-30)
    above = {name: torch.where(size > mean, size / mean, 0) for name, size in sizes.items()}
    anchors.keep(above, torch.maximum)
