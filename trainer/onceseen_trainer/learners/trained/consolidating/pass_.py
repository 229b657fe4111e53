"""PASS: prototype augmentation and self-supervision (Zhu et al., CVPR 2021).

Each quarter-turn of a class is a class of its own. Old classes are rehearsed as noise around their
mean features, and distillation keeps those means valid. The constants and the paper's recipe are
those of the authors' CIFAR-100 code.

Our version also keeps one pooled covariance, and serves a head worked out from it and the means.
The trained head needs thousands of steps to find its balance between old classes and new.
"""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.memory.class_statistics import (
    add_statistics,
    by_class,
    pooled_discriminant,
)
from onceseen_trainer.learners.trained.network_method import NetworkMethod
from onceseen_trainer.learners.trained.training.augmentation import TURNS, quarter_turns
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images
from onceseen_trainer.learners.trained.training.losses import feature_drift

TEMPERATURE = 0.1
PROTOTYPE_WEIGHT = 10
DRIFT_WEIGHT = 10


class Pass(NetworkMethod):
    paper = Recipe(learning_rate=1e-3, weight_decay=2e-4, schedule="steps")
    tuned = Recipe(learning_rate=2e-3, later_learning_rate=1e-3, freeze_norm=True)
    outputs_per_class = TURNS
    views = TURNS

    def losses(self, step: Step) -> Terms:
        turned = quarter_turns(step.images)
        labels = torch.cat([TURNS * step.targets + turn for turn in range(TURNS)])
        features = self.features(turned)
        terms = {"classes": cross_entropy(self.network.logits(features) / TEMPERATURE, labels)}
        if self.old_classes:
            terms |= self.against_forgetting(step, self.old_features(turned), features)
        return terms

    def against_forgetting(self, step: Step, before: Tensor, after: Tensor) -> Terms:
        return {
            "prototypes": self.rehearsal(self.memory["means"]),
            "drift": DRIFT_WEIGHT * feature_drift(after, before, len(step.targets)),
        }

    def rehearsal(self, old_means: Tensor) -> Tensor:
        old = torch.randint(self.old_classes, [self.recipe.batch_size], device=old_means.device)
        means = old_means[old]
        logits = self.network.logits(means + self.memory["radius"] * torch.randn_like(means))
        return PROTOTYPE_WEIGHT * cross_entropy(logits / TEMPERATURE, TURNS * old)

    def remember(self, images: Images) -> None:
        features = self.features_of(images)
        add_statistics(
            self.memory, features, images.targets, self.classes, None if self.is_paper else "pooled"
        )
        if not self.old_classes:
            groups = [rows for _, rows in by_class(features, images.targets) if len(rows) > 1]
            variances = [rows.var(0).mean() for rows in groups or [features]]
            self.memory["radius"] = torch.stack(variances).mean().sqrt()

    def served_head(self) -> tuple[Tensor, Tensor]:
        return super().served_head() if self.is_paper else pooled_discriminant(self.memory)
