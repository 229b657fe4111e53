"""Learning without Forgetting (Li and Hoiem, 2016): on new images, keep the old outputs."""

from dataclasses import replace

from onceseen_trainer.methods.finetune import Finetune
from onceseen_trainer.training.engine import Step, Terms
from onceseen_trainer.training.losses import distillation


class Lwf(Finetune):
    tuned = replace(Finetune.tuned, later_learning_rate=1e-3)
    # PyCIL's weight. It pairs this with a local softmax.
    weight = 3.0

    def losses(self, step: Step) -> Terms:
        logits = self.network.logits(self.features(step.images))
        terms = {"classes": self.cross_entropy(logits, step.targets, local=True)}
        if self.old_classes:
            old_logits = self.old_network.logits(self.old_features(step.images))
            weight = self.settings.penalty or self.weight
            terms["distillation"] = weight * distillation(logits, old_logits)
        return terms
