"""PODNet (Douillard et al., ECCV 2020): each stage's maps are held by their sums along rows and
columns, and a class has several proxies. It answers by the nearest mean of kept images, which is
the paper's variant "NME"."""

import math

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from onceseen_trainer.learners.trained.references.ucir import CosineHead
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.maps import with_maps

PROXIES = 10
MARGIN = 0.6
SPATIAL_WEIGHT = 3


class Podnet(CosineHead):
    outputs_per_class = PROXIES

    def losses(self, step: Step) -> Terms:
        features, maps = with_maps(self.network.backbone, self.features, step.images)
        cosines = self.cosines(features).unflatten(1, (self.classes, PROXIES))
        logits = self.scale.factor * (cosines.softmax(2) * cosines).sum(2)
        own = logits.gather(1, step.targets[:, None])[:, 0] - self.scale.factor * MARGIN
        others = logits.scatter(1, step.targets[:, None], -torch.inf).logsumexp(1)
        terms = {"classes": (others - own).relu().mean()}
        if self.old_classes:
            before, old_maps = with_maps(self.old_network.backbone, self.old_features, step.images)
            weight = math.sqrt(self.classes / len(self.present))
            terms["drift"] = weight * (1 - cosine_similarity(features, before).mean())
            if maps:
                changes = [
                    pooled(new) - pooled(old) for new, old in zip(maps, old_maps, strict=True)
                ]
                distances = torch.stack([change.norm(dim=1) for change in changes])
                terms["maps"] = SPATIAL_WEIGHT * weight * distances.mean()
        return terms

    def served_head(self) -> tuple[Tensor, Tensor]:
        return self.nearest_mean_head()


def pooled(maps: Tensor) -> Tensor:
    squares = maps.float().square()
    return normalize(torch.cat([squares.sum(2).flatten(1), squares.sum(3).flatten(1)], 1))
