"""WA: weight aligning (Zhao et al., CVPR 2020). The head's rows for new classes grow longer than
the old ones, so after training they are scaled to the same mean length."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.trained.references.exemplars import Exemplars
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images
from onceseen_trainer.learners.trained.training.losses import distillation


class Wa(Exemplars):
    def losses(self, step: Step) -> Terms:
        logits = self.network.logits(self.features(step.images))
        old_share = self.old_classes / (self.old_classes + len(self.present))
        terms = {"classes": (1 - old_share) * cross_entropy(logits, step.targets)}
        if self.old_classes:
            old_logits = self.old_network.logits(self.old_features(step.images))
            terms["distillation"] = old_share * distillation(logits, old_logits)
        return terms

    def remember(self, images: Images) -> None:
        if 0 < self.old_classes < self.classes:
            self.correct_head()
        super().remember(images)

    def correct_head(self) -> None:
        align(self.network.head, self.old_classes)


@torch.no_grad()
def align(head: nn.Linear, old_classes: int) -> None:
    old, new = head.weight.norm(dim=1).tensor_split([old_classes])
    head.weight[old_classes:] *= old.mean() / new.mean()
