"""Adam-NSCL (Wang et al., CVPR 2021): each layer's weights may change only in directions that the
old classes' inputs to it hardly had, so its outputs for those stay as they were.

The paper is told each image's task. Here it is not, and the softmax is local. Norms, biases and
grouped convolutions stay as the first batch left them.

Our version frees the directions that hold a small share of the inputs' energy. It serves a head
worked out from the class statistics, since nothing in the training weighs one batch's classes
against another's.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import unfold
from torch.nn.utils import parametrize

from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.memory.class_statistics import (
    add_statistics,
    pooled_discriminant,
)
from onceseen_trainer.learners.trained.network_method import under_prefix
from onceseen_trainer.learners.trained.references.finetune import Finetune
from onceseen_trainer.learners.trained.training.augmentation import as_images
from onceseen_trainer.learners.trained.training.images import Images

# A multiple of the smallest eigenvalue, and a share of their sum.
PAPER_LIMIT, TUNED_SHARE = 10, 0.01
_SAMPLED_IMAGES = 256


class Projected(nn.Module):
    """Adam steps on `change` with the weights' own gradient, and only the result is projected.
    Projecting the gradient would not do, since Adam scales each weight by itself."""

    def __init__(self, weights: Tensor, free: Tensor) -> None:
        super().__init__()
        self.change = nn.Parameter(torch.zeros_like(weights).flatten(1))
        self.free = free

    def forward(self, weights: Tensor) -> Tensor:
        with torch.autocast(weights.device.type, enabled=False):
            projected = self.change.detach() @ self.free @ self.free.T
        return weights + (projected + (self.change - self.change.detach())).view(weights.shape)


class AdamNscl(Finetune):
    paper = Recipe(
        batch_size=32,
        learning_rate=1e-4,
        later_learning_rate=5e-5,
        weight_decay=5e-5,
        schedule="steps",
        freeze_norm=True,
    )
    tuned = Recipe(learning_rate=3e-3, later_learning_rate=1e-3, weight_decay=0, freeze_norm=True)
    local_softmax = True

    def prepare(self, images: Images) -> Images:
        self.layers = dict(_projectable(self.network.backbone))
        if self.old_classes:
            self.network.backbone.requires_grad_(False)
            # Some models use a layer's weights without calling it.
            for name, products in under_prefix(self.memory, "inputs.").items():
                layer, free = self.layers[name], self.free_directions(products)
                parametrize.register_parametrization(layer, "weight", Projected(layer.weight, free))
        return images

    def free_directions(self, products: Tensor) -> Tensor:
        energies, directions = torch.linalg.eigh(products)
        energies = energies.clamp(min=0)
        if self.is_paper:
            is_free = energies <= PAPER_LIMIT * energies[0]
            # The authors divide the projection by its Frobenius norm.
            free: Tensor = directions[:, is_free] / is_free.sum() ** 0.25
        else:
            free = directions[:, energies.cumsum(0) <= TUNED_SHARE * energies.sum()]
        return free

    @torch.no_grad()
    def remember(self, images: Images) -> None:
        with ExitStack() as hooks:
            for name, layer in self.layers.items():
                if parametrize.is_parametrized(layer):
                    parametrize.remove_parametrizations(layer, "weight")
                hooks.enter_context(layer.register_forward_pre_hook(partial(self._add, name)))
            rows = torch.randperm(len(images))[:_SAMPLED_IMAGES].numpy()
            for pixels, _ in images.batches(rows, self.recipe.batch_size):
                self.network.backbone(as_images(pixels))
        if not self.is_paper:
            features = self.features_of(images)
            add_statistics(self.memory, features, images.targets, self.classes, "pooled")

    def served_head(self) -> tuple[Tensor, Tensor]:
        return super().served_head() if self.is_paper else pooled_discriminant(self.memory)

    def _add(self, name: str, layer: nn.Module, inputs: tuple[Tensor]) -> None:
        rows = inputs[0]
        if isinstance(layer, nn.Conv2d):
            assert isinstance(layer.padding, tuple)
            rows = unfold(rows, layer.kernel_size, layer.dilation, layer.padding, layer.stride).mT
        rows = rows.flatten(0, -2)
        self.memory[f"inputs.{name}"] = self.memory.get(f"inputs.{name}", 0) + rows.T @ rows


def _projectable(backbone: nn.Module) -> Iterator[tuple[str, nn.Conv2d | nn.Linear]]:
    for name, layer in backbone.named_modules():
        if isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.groups == 1):
            yield name, layer
