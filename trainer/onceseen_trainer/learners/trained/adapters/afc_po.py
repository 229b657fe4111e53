"""AFC-PO on an adapter. The old network already has a row for each new class, from its mean, so
the soft label covers every class."""

from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.trained.adapters.method import TEMPERATURE, AdapterMethod, Points
from onceseen_trainer.learners.trained.consolidating import AfcPoSettings
from onceseen_trainer.learners.trained.consolidating.afc_po import (
    HELD_WEIGHT,
    keep_importance,
    soft_labels,
)
from onceseen_trainer.learners.trained.memory.importance import Anchors
from onceseen_trainer.learners.trained.training.descent import Step, Terms


class AfcPo(AdapterMethod):
    settings: AfcPoSettings

    def prepare(self, points: Points) -> None:
        self.anchors = Anchors(self.adapter, self.memory)

    def losses(self, step: Step) -> Terms:
        features = self.adapter.features(step.images)
        if self.old_classes and self.settings.afc_features:
            logits = self.logits((features + self.old_adapter.features(step.images)) / 2)
            labels = soft_labels(self.old_adapter(step.images) / TEMPERATURE, step.targets)
            terms = {
                "soft_labels": cross_entropy(logits, labels),
                "drift": self.drift(step.images, features),
            }
        else:
            terms = {"classes": cross_entropy(self.logits(features), step.targets)}
        if self.old_classes and self.settings.afc_parameters:
            terms["held_weights"] = (self.settings.penalty or HELD_WEIGHT) * self.anchors.penalty()
        return terms

    def remember(self, points: Points) -> None:
        batches = points.epoch(self.recipe.batch_size)
        losses = (cross_entropy(self.adapter(rows) / TEMPERATURE, own) for rows, own in batches)
        keep_importance(self.anchors, losses)
