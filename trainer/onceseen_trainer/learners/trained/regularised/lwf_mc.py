"""LwF-MC (Rebuffi et al., 2017): iCaRL's loss without its images.

Each output answers yes or no by itself. An old class's target is the old network's answer.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from onceseen_trainer.learners.trained.references.finetune import Finetune
from onceseen_trainer.learners.trained.training.descent import Step, Terms

TUNED_WEIGHT = 100


class LwfMc(Finetune):
    tuned = replace(Finetune.tuned, later_learning_rate=1e-3)

    def losses(self, step: Step) -> Terms:
        logits = self.network.logits(self.features(step.images))
        labels = (step.targets[:, None] == self.present).float()
        terms = {"classes": _summed(logits[:, self.present], labels)}
        if self.old_classes:
            old = self.old_network.logits(self.old_features(step.images)).sigmoid()
            # A class that returns is taught by its labels.
            absent = torch.ones_like(logits[0]).index_fill(0, self.present, 0)[: self.old_classes]
            weight = self.settings.penalty or (1 if self.is_paper else TUNED_WEIGHT)
            terms["distillation"] = weight * _summed(logits[:, : self.old_classes], old, absent)
        return terms


def _summed(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    """Over the classes, since a mean would weaken the gradient with each class added."""
    return binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum") / len(logits)
