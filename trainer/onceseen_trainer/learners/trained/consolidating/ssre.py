"""SSRE: self-sustaining representation expansion (Zhu et al., CVPR 2022).

After the first batch, the backbone learns only through a 1x1 branch beside each 3x3 convolution,
which is merged back. An image like an old class is distilled, and one that is not is learned.
The authors fold batch norm into the convolutions; freezing it computes the same.

Our version serves a head worked out from the class statistics.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, pad
from torch.nn.utils import parametrize

from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.memory.class_statistics import (
    Covariance,
    add_statistics,
    pooled_discriminant,
)
from onceseen_trainer.learners.trained.network_method import NetworkMethod
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images

TEMPERATURE = 0.1
PROTOTYPE_WEIGHT = 10
# Distillation is a sum over the authors' mini-batch.
DRIFT_WEIGHT = 128


class Branch(nn.Module):
    """A 1x1 convolution beside a larger one is the same as a change to its centre tap."""

    def __init__(self, kernel: Tensor) -> None:
        super().__init__()
        self.centre = nn.Parameter(kernel.new_zeros(kernel.shape[:2]))

    def forward(self, kernel: Tensor) -> Tensor:
        rows, columns = (side // 2 for side in kernel.shape[2:])
        return kernel + pad(self.centre[..., None, None], (columns, columns, rows, rows))


class Ssre(NetworkMethod):
    paper = Recipe(
        batch_size=128,
        later_learning_rate=2e-4,
        weight_decay=5e-4,
        schedule="steps",
        freeze_norm=True,
    )
    tuned = Recipe(learning_rate=1e-3, later_learning_rate=2e-4, freeze_norm=True)

    def prepare(self, images: Images) -> Images:
        for layer in list(self.network.backbone.modules()) if self.old_classes else ():
            # A dense layer is its own centre tap.
            for weight in layer.parameters(recurse=False):
                weight.requires_grad_(isinstance(layer, nn.Linear))
            if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
                parametrize.register_parametrization(layer, "weight", Branch(layer.weight))
        return images

    def losses(self, step: Step) -> Terms:
        features = self.features(step.images)
        logits = self.network.logits(features) / TEMPERATURE
        errors = cross_entropy(logits, step.targets, reduction="none")
        if not self.old_classes:
            return {"classes": errors.mean()}
        means = self.memory["means"]
        likeness = (normalize(features.detach()) @ normalize(means).T).amax(1).clamp(min=0)
        drift = torch.linalg.vector_norm(features - self.old_features(step.images), dim=1)
        old = torch.randint(self.old_classes, [self.recipe.batch_size], device=means.device)
        rehearsal = cross_entropy(self.network.logits(means[old]) / TEMPERATURE, old)
        return {
            "classes": ((1 - likeness) * errors).mean(),
            "drift": DRIFT_WEIGHT * (likeness * drift).mean(),
            "prototypes": PROTOTYPE_WEIGHT * rehearsal,
        }

    def remember(self, images: Images) -> None:
        for layer in list(self.network.backbone.modules()):
            if parametrize.is_parametrized(layer):
                parametrize.remove_parametrizations(layer, "weight")
        kind: Covariance = None if self.is_paper else "pooled"
        add_statistics(self.memory, self.features_of(images), images.targets, self.classes, kind)

    def served_head(self) -> tuple[Tensor, Tensor]:
        return super().served_head() if self.is_paper else pooled_discriminant(self.memory)
