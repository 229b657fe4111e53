"""EFC: elastic feature consolidation (Magistri et al., ICLR 2024).

Features are held firmly in the directions that changed the old network's answers, and loosely in
the rest. Old classes are rehearsed as Gaussians, whose means follow the drift. The balanced loss
takes its real images from this mini-batch, where the authors take the previous one.

Our version turns no images in the first batch, and serves a head from the class statistics.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.memory.class_statistics import (
    add_statistics,
    discriminant,
    draws,
)
from onceseen_trainer.learners.trained.memory.drift import weighted_shift
from onceseen_trainer.learners.trained.network_method import NetworkMethod
from onceseen_trainer.learners.trained.training.augmentation import TURNS, quarter_turns
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images

ELASTIC_WEIGHT = 10
PLAIN_WEIGHT = 0.1
SIGMA = 0.2
LOGIT_SCALE = 3
_DRAWS_PER_CLASS = 500


class Efc(NetworkMethod):
    paper = Recipe(later_learning_rate=1e-4, schedule="steps", freeze_norm=True)
    tuned = Recipe(learning_rate=1.5e-3, later_learning_rate=2e-5, freeze_norm=True)
    bias = False

    def prepare(self, images: Images) -> Images:
        if self.old_classes:
            self.draws = draws(self.memory, _DRAWS_PER_CLASS)
            for layer in self.network.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.requires_grad_(False)
        elif self.is_paper:
            turned_classes = (TURNS - 1) * self.classes
            self.temporary["turned"] = nn.Linear(self.network.width, turned_classes, bias=False)
        self.views = TURNS if "turned" in self.temporary else 1
        return images

    def logits(self, features: Tensor) -> Tensor:
        return self.network.logits(features) * (1 if self.is_paper else LOGIT_SCALE)

    def losses(self, step: Step) -> Terms:
        if "turned" in self.temporary:
            features = self.features(quarter_turns(step.images))
            logits = torch.cat([self.logits(features), self.temporary["turned"](features)], 1)
            labels = torch.cat([step.targets + turn * self.classes for turn in range(TURNS)])
            return {"classes": cross_entropy(logits, labels)}
        logits = self.logits(features := self.features(step.images))
        terms = {"classes": self.cross_entropy(logits, step.targets, local=True)}
        if self.old_classes:
            change = features - self.old_features(step.images)
            pull = ELASTIC_WEIGHT * change @ self.memory["elasticity"] + PLAIN_WEIGHT * change
            terms["drift"] = (pull * change).sum(1).mean()
            old, rows = (torch.randint_like(step.targets, n) for n in self.draws.shape[:2])
            errors = cross_entropy(self.logits(self.draws[old, rows]), old)
            old_share = self.old_classes / (self.old_classes + len(self.present))
            terms["balance"] = torch.lerp(cross_entropy(logits, step.targets), errors, old_share)
        return terms

    @torch.no_grad()
    def remember(self, images: Images) -> None:
        after = self.features_of(images)
        if self.old_classes:
            before = self.features_of(images, old=True)
            self.memory["means"] += weighted_shift(self._closeness(before), before, after)
        add_statistics(self.memory, after, images.targets, self.classes, covariance="each")
        chances = self.logits(after).softmax(1)
        weights = self.logits(torch.eye(after.shape[1], device=after.device))
        spread = chances.mean(0).diag() - chances.T @ chances / len(chances)
        self.memory["elasticity"] = weights @ spread @ weights.T

    def _closeness(self, before: Tensor) -> Tensor:
        """Scaled together to run from 0 to 1, which SIGMA depends on."""
        means, elasticity = self.memory["means"], self.memory["elasticity"]
        own = [(rows @ elasticity * rows).sum(1) for rows in (means, before)]
        closeness = 2 * means @ elasticity @ before.T - own[0][:, None] - own[1]
        closeness -= closeness.min()
        return closeness / closeness.max().clamp(min=1e-12) / (2 * SIGMA**2)

    def served_head(self) -> tuple[Tensor, Tensor]:
        if self.is_paper:
            return super().served_head()
        return discriminant(self.memory["means"], self.memory["covariances"].mean(0))
