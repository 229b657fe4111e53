"""iCaRL (Rebuffi et al., 2017), with PyCIL's loss: keep a few images of each class, and answer with
the class whose kept images have the nearest mean."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.trained.references.exemplars import Exemplars
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.losses import distillation


class Icarl(Exemplars):
    unit_length = True

    def losses(self, step: Step) -> Terms:
        logits = self.network.logits(self.features(step.images))
        terms = {"classes": cross_entropy(logits, step.targets)}
        if self.old_classes:
            old_logits = self.old_network.logits(self.old_features(step.images))
            terms["distillation"] = distillation(logits, old_logits)
        return terms

    def served_head(self) -> tuple[Tensor, Tensor]:
        return self.nearest_mean_head()
