"""LwM: learning without memorising (Dhar et al., CVPR 2019). Beside LwF's losses, the network must
look where the old one looked: its Grad-CAM map for the likeliest old class is held.

Our version serves a head worked out from the class statistics, since with few classes to a batch
the trained one answers with the newest. It moves slowly, or those statistics would go stale.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from onceseen_trainer.learners.trained.memory.class_statistics import (
    add_statistics,
    pooled_discriminant,
)
from onceseen_trainer.learners.trained.regularised.lwf import Lwf
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images
from onceseen_trainer.learners.trained.training.maps import with_maps

ATTENTION_WEIGHT = 1


class Lwm(Lwf):
    tuned = replace(Lwf.tuned, later_learning_rate=1e-5, freeze_norm=True)

    def losses(self, step: Step) -> Terms:
        if not self.old_classes:
            return super().losses(step)
        # The old network's weights have no gradient, so its maps need one from the images.
        old, images = self.old_network, step.images.detach().requires_grad_()
        before, old_maps = with_maps(
            old.backbone, lambda i: self.machine.run(old.backbone, i), images
        )
        features, maps = with_maps(self.network.backbone, self.features, step.images)
        logits, old_logits = self.network.logits(features), old.logits(before)
        terms = self.terms(logits, old_logits.detach(), step.targets)
        if maps:
            likeliest = logits[:, : self.old_classes].argmax(1, keepdim=True)
            looked = attention(old_logits.gather(1, likeliest), old_maps[-1]).detach()
            change = attention(logits.gather(1, likeliest), maps[-1]) - looked
            terms["attention"] = ATTENTION_WEIGHT * change.abs().sum(1).mean()
        return terms

    def remember(self, images: Images) -> None:
        if not self.is_paper:
            features = self.features_of(images)
            add_statistics(self.memory, features, images.targets, self.classes, "pooled")

    def served_head(self) -> tuple[Tensor, Tensor]:
        return super().served_head() if self.is_paper else pooled_discriminant(self.memory)


def attention(logits: Tensor, maps: Tensor) -> Tensor:
    """Of unit length for each image. The channels' weights count as constants."""
    (gradient,) = torch.autograd.grad(logits.sum(), maps, retain_graph=True)
    weighted = gradient.float().mean((2, 3), keepdim=True) * maps
    return normalize(weighted.sum(1).relu().flatten(1), eps=1e-6)
