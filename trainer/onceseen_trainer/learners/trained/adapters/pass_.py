"""PASS on an adapter. Old classes are rehearsed as noise around their means, and the features are
held by distillation. Turning the photos would take four embeddings of each, so it is left out."""

import torch
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.trained.adapters.method import AdapterMethod, Points
from onceseen_trainer.learners.trained.training.descent import Step, Terms


class Pass(AdapterMethod):
    def prepare(self, points: Points) -> None:
        self.radius = points.offsets(self.adapter.means).square().mean().sqrt()

    def losses(self, step: Step) -> Terms:
        features = self.adapter.features(step.images)
        terms = {"classes": cross_entropy(self.logits(features), step.targets)}
        if self.old_classes:
            means = self.adapter.means[old := self.old_targets()]
            drawn = self.adapter.features(means + self.radius * torch.randn_like(means))
            terms["prototypes"] = self.old_weight * cross_entropy(self.logits(drawn), old)
            terms["drift"] = self.drift(step.images, features)
        return terms
