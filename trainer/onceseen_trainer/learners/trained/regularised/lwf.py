"""Learning without Forgetting (Li and Hoiem, 2016): on new images, keep the old outputs."""

from dataclasses import replace

from torch import Tensor

from onceseen_trainer.learners.trained.references.finetune import Finetune
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.losses import distillation

# PyCIL's, which it pairs with a local softmax.
PAPER_WEIGHT = 3
# At 100, new classes are hardly learned.
TUNED_WEIGHT = 30


class Lwf(Finetune):
    tuned = replace(Finetune.tuned, later_learning_rate=1e-3)

    def losses(self, step: Step) -> Terms:
        logits = self.network.logits(self.features(step.images))
        if not self.old_classes:
            return {"classes": self.cross_entropy(logits, step.targets)}
        old_logits = self.old_network.logits(self.old_features(step.images))
        return self.terms(logits, old_logits, step.targets)

    def terms(self, logits: Tensor, old_logits: Tensor, targets: Tensor) -> Terms:
        weight = self.settings.penalty or (PAPER_WEIGHT if self.is_paper else TUNED_WEIGHT)
        return {
            "classes": self.cross_entropy(logits, targets, local=True),
            "distillation": weight * distillation(logits, old_logits),
        }
