"""R-DFCIL (Gao et al., ECCV 2022). It dreams as ABD does. Dreams hold the old logits, and real
images hold only the angles among their features, which leaves those free to move together. Then the
head alone is balanced, on dreams and real images.

Our version has ABD's tuned generator, and holds the old logits more firmly.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, l1_loss, normalize

from onceseen_trainer.learners.trained.generative.abd import Abd
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images

PAPER_HOLD_WEIGHT, TUNED_HOLD_WEIGHT = 0.15, 0.5
RELATION_WEIGHT = 0.5
# The paper's 40 epochs beside 160.
_BALANCING_SHARE = 0.25


class RDfcil(Abd):
    bias = False
    paper_steps = 5000

    def prepare(self, images: Images) -> Images:
        for name in ("old", "new") if self.old_classes else ():
            self.temporary[name] = nn.Linear(self.network.width, 2 * self.network.width)
        return super().prepare(images)

    def losses(self, step: Step) -> Terms:
        if not self.old_classes:
            return super().losses(step)
        both, real = self.with_dreams(step), len(step.targets)
        features, old_features = self.features(both), self.old_features(both)
        logits, old_logits = self.network.logits(features), self.old_network.logits(old_features)
        # They grow with the number of new classes, and with that of old ones to each new one.
        alpha = math.log2(len(self.present) / 2 + 1)
        beta = math.sqrt(self.old_classes / len(self.present))
        hold = self.settings.penalty or (PAPER_HOLD_WEIGHT if self.is_paper else TUNED_HOLD_WEIGHT)
        local = self.cross_entropy(logits[:real], step.targets, local=True)
        now, before = (
            self.temporary["new"](features[:real]),
            self.temporary["old"](old_features[:real]),
        )
        return {
            "classes": (1 + 1 / alpha) / beta / 2 * local,
            "drift": hold
            * alpha
            * beta
            * l1_loss(logits[real:, : self.old_classes], old_logits[real:]),
            "relations": RELATION_WEIGHT * alpha * beta * l1_loss(angles(now), angles(before)),
        }

    def remember(self, images: Images) -> None:
        if self.old_classes:
            epochs = self.epochs_for(images, self.network.operations_per_image * self.views)
            recipe = replace(self.recipe, epochs=math.ceil(_BALANCING_SHARE * epochs))
            if self.is_paper:
                recipe = replace(recipe, learning_rate=0.005, schedule="constant")
            self.engine.fit("balance", [(self.network.head, 1)], images, self.balancing, recipe)

    def balancing(self, step: Step) -> Terms:
        both, real = self.with_dreams(step), len(step.targets)
        with torch.no_grad():
            features = self.features(both)
            dreamed = self.old_network.logits(self.old_features(both[real:])).argmax(1)
        on_real, on_dreams = self.network.logits(features).tensor_split([real])
        new_share = len(self.present) / (len(self.present) + self.old_classes)
        return {
            "real": new_share * cross_entropy(on_real, step.targets),
            "dreamed": (1 - new_share) * cross_entropy(on_dreams, dreamed),
        }


def angles(points: Tensor) -> Tensor:
    """For every three points, the cosine of the angle at the first."""
    directions = normalize(points - points[:, None], dim=2, eps=1e-6)
    return directions @ directions.mT
