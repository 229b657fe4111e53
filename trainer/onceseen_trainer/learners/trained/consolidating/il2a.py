"""IL2A: class-incremental learning via dual augmentation (Zhu et al., NeurIPS 2021).

A blend of two classes is a class of its own while their batch is learned. Old classes are rehearsed
as Gaussians, through a bound on the expected loss. The constants and the paper's recipe are those
of the authors' CIFAR-100 code.

Our version blends a quarter as many images, builds each pair's logit on those of its two classes so
that a short run can learn them, and serves a head worked out from the class statistics.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.memory.class_statistics import add_statistics, discriminant
from onceseen_trainer.learners.trained.network_method import NetworkMethod
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images
from onceseen_trainer.learners.trained.training.losses import feature_drift

TEMPERATURE = 0.1
SEMANTIC_WEIGHT = 10
DRIFT_WEIGHT = 10
SPREAD = 2.5
OWN_PAIR_SHARE = 0.1
# The pairs of 100 classes. In a batch with more, pairs share outputs.
_MOST_PAIRS = 4950


class Il2a(NetworkMethod):
    paper = Recipe(learning_rate=1e-3, weight_decay=2e-4, schedule="steps")
    tuned = Recipe(learning_rate=2e-3, later_learning_rate=1e-3, freeze_norm=True)

    def prepare(self, images: Images) -> Images:
        count = len(self.present)
        # The paper skips partners of the same class. Drawing as many as it keeps on average, from
        # other classes, gives every step one shape.
        self.blends_per_image = (4 if self.is_paper else 1) * (1 - 1 / count)
        self.views = 1 + self.blends_per_image
        self.pairs = max(min(count * (count - 1) // 2, _MOST_PAIRS), 1)
        self.temporary["pairs"] = nn.Linear(self.network.width, self.pairs)
        self.parents = self.present[torch.tril_indices(count, count, -1, device=images.device)]
        return images

    def losses(self, step: Step) -> Terms:
        images, labels = self.with_blends(step.images, step.targets)
        features = self.features(images)
        logits = self.logits_with_pairs(features)
        terms = {"classes": cross_entropy(logits / TEMPERATURE, labels)}
        if self.old_classes:
            old = torch.randint(self.old_classes, [self.recipe.batch_size], device=labels.device)
            bound = semantic_logits(self.network.head, self.memory, old)
            terms["semantic"] = SEMANTIC_WEIGHT * cross_entropy(bound / TEMPERATURE, old)
            drift = feature_drift(features, self.old_features(images), len(step.targets))
            terms["drift"] = DRIFT_WEIGHT * drift
        return terms

    def logits_with_pairs(self, features: Tensor) -> Tensor:
        real, pairs = self.network.logits(features), self.temporary["pairs"](features)
        if not self.is_paper and self.parents.shape[1] == self.pairs:
            first, second = (real.index_select(1, classes) for classes in self.parents)
            pairs = OWN_PAIR_SHARE * pairs + (first + second) / 2
        return torch.cat([real, pairs], 1)

    def with_blends(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        count, device = round(self.blends_per_image * len(targets)), targets.device
        first = torch.arange(count, device=device) % len(targets)
        differs = targets[first, None] != targets
        second = (torch.rand(differs.shape, device=device) + differs).argmax(1)
        # The median of 39 uniform draws follows Beta(20, 20).
        share = torch.rand(39, count, 1, 1, 1, device=device).median(0).values
        share = torch.where((share - 0.5).abs() <= 0.1, share, 0.5)
        blends = torch.lerp(images[second], images[first], share)
        a, b = (torch.searchsorted(self.present, targets[rows]) for rows in (first, second))
        # A mini-batch may happen to hold one class only.
        labels = torch.where(a == b, targets[first], self.classes + pair_number(a, b) % self.pairs)
        both = torch.cat([images, blends]).contiguous(memory_format=torch.channels_last)
        return both, torch.cat([targets, labels])

    def remember(self, images: Images) -> None:
        features = self.features_of(images)
        add_statistics(self.memory, features, images.targets, self.classes, covariance="each")

    def served_head(self) -> tuple[Tensor, Tensor]:
        if self.is_paper:
            return super().served_head()
        return discriminant(self.memory["means"], self.memory["covariances"].mean(0))


def pair_number(a: Tensor, b: Tensor) -> Tensor:
    high = torch.maximum(a, b)
    return high * (high - 1) // 2 + torch.minimum(a, b)


def semantic_logits(head: nn.Linear, memory: dict[str, Tensor], old: Tensor) -> Tensor:
    """Each rival's logit at the class's mean, raised by the class's variance towards that rival."""
    towards = head.weight - head.weight[old, None]
    variances = (towards @ memory["covariances"][old] * towards).sum(2)
    logits: Tensor = head(memory["means"][old]) + SPREAD / 2 * variances
    return logits
