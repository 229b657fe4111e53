"""In the style of Fusion (Toldo and Ozay, CVPR 2022). We had its abstract and no code, so this is
no reproduction: the paper gives the idea of two models of drift, and the recipe is ours.

Training is as in PASS, but the old means follow the features. One estimate comes from a small
network that learns, alongside, to map old features to new. The other moves each old class as the
new classes that resemble it have moved. Rehearsal uses the mean of the two.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from onceseen_trainer.learners.trained.consolidating.pass_ import Pass
from onceseen_trainer.learners.trained.memory.drift import weighted_shift
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images
from onceseen_trainer.learners.trained.training.losses import feature_drift

DRIFT_WEIGHT = 3
RESEMBLANCE_TEMPERATURE = 0.1


class Fusion(Pass):
    def prepare(self, images: Images) -> Images:
        width = self.network.width
        nn.init.zeros_((last := nn.Linear(width, width, bias=False)).weight)
        self.temporary["change"] = nn.Sequential(nn.Linear(width, width), nn.ReLU(), last)
        return images

    def against_forgetting(self, step: Step, before: Tensor, after: Tensor) -> Terms:
        upright = slice(len(step.targets))
        error = before + self.temporary["change"](before) - after.detach()
        return {
            "prototypes": self.rehearsal(self.fused(before[upright], after[upright], step.targets)),
            "drift": DRIFT_WEIGHT * feature_drift(after, before, len(step.targets)),
            "drift_model": error.square().sum(1).mean(),
        }

    @torch.no_grad()
    def fused(self, before: Tensor, after: Tensor, targets: Tensor) -> Tensor:
        """Always from the means as the batch found them, or drift would count twice."""
        means, members = self.memory["means"], (self.present[:, None] == targets).float()
        shares = normalize(members, p=1)
        resemblance = normalize(means) @ normalize(shares @ before).T / RESEMBLANCE_TEMPERATURE
        resemblance = resemblance.masked_fill(members.sum(1) == 0, -torch.inf)
        semantic = weighted_shift(resemblance, shares @ before, shares @ after)
        fused: Tensor = means + (self.temporary["change"](means) + semantic) / 2
        return fused

    def remember(self, images: Images) -> None:
        if self.old_classes:
            before, after = self.features_of(images, old=True), self.features_of(images)
            targets = torch.from_numpy(images.targets).to(images.device)
            self.memory["means"] = self.fused(before, after, targets)
        super().remember(images)
