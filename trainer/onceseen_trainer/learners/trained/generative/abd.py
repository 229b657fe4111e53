"""ABD: Always Be Dreaming (Smith et al., ICCV 2021).

Before each batch, a generator learns from the old network alone to draw what that takes for its
classes. Real images train the backbone, among their own classes. Dreams only hold the old outputs
and balance the head, or the backbone would learn to tell real from dreamed.

Our version has a narrower generator, which trains for as many steps as the classifier.
"""

import math
from contextlib import ExitStack
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, cross_entropy, interpolate, mse_loss

from onceseen_protocol.progress import log
from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.network_method import NetworkMethod
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images

NORM_WEIGHT = 50
SMOOTHNESS_WEIGHT = 1e-3
PAPER_HOLD_WEIGHT = 0.1
TUNED_HOLD_WEIGHT = 10
# By their share of the classes, new ones are never learned in a short run.
TUNED_REAL_SHARE = 0.5
_DREAMING = Recipe(learning_rate=1e-3, weight_decay=0, schedule="constant", augmentation="none")


class Generator(nn.Module):
    """Draws at 32 pixels, and resizes."""

    def __init__(self, side: int, noise: int, width: int) -> None:
        super().__init__()
        self.side, self.noise = side, noise
        layers = [
            nn.Linear(noise, width * 64),
            nn.Unflatten(1, (width, 8, 8)),
            nn.BatchNorm2d(width),
        ]
        for after in (width, width // 2):
            layers += [nn.Upsample(scale_factor=2), nn.Conv2d(width, after, 3, 1, 1)]
            layers += [nn.BatchNorm2d(after, eps=0.8), nn.LeakyReLU(0.2)]
        layers += [nn.Conv2d(width // 2, 3, 3, 1, 1), nn.Tanh(), nn.BatchNorm2d(3, affine=False)]
        self.layers = nn.Sequential(*layers)

    def forward(self, like: Tensor) -> Tensor:
        drawn = self.layers(torch.randn(max(len(like), 2), self.noise, device=like.device))
        # With about the mean and spread of a photo.
        images: Tensor = 0.5 + interpolate(drawn, self.side, mode="bilinear") / 4
        return images


class Abd(NetworkMethod):
    paper = Recipe(batch_size=128, optimizer="sgd", learning_rate=0.1, schedule="steps")
    tuned = Recipe(learning_rate=3e-3, later_learning_rate=1e-3, freeze_norm=True)
    views = 2
    paper_steps = 10_000

    def prepare(self, images: Images) -> Images:
        if not any(isinstance(layer, nn.BatchNorm2d) for layer in self.network.modules()):
            log.warning(
                "%s dreams from batch norm, which %s lacks, so old classes will be lost. "
                "Learn into a new home with --backbone small-cnn or resnet18.",
                self.settings.method,
                self.settings.backbone,
            )
        if self.old_classes:
            side = self.settings.image_size
            assert side
            self.generator = Generator(side, *((1000, 128) if self.is_paper else (64, 32)))
            self.restore_module("generator", self.generator)
            epochs = self.epochs_for(images, self.network.operations_per_image * self.views)
            if self.is_paper:
                epochs = math.ceil(
                    self.paper_steps / images.steps_per_epoch(self.recipe.batch_size)
                )
            recipe = replace(_DREAMING, epochs=epochs, batch_size=self.recipe.batch_size)
            # The images only count the steps.
            self.engine.fit("dreams", [(self.generator, 1)], images, self.dream_losses, recipe)
            self.keep_module("generator", self.generator)
        return images

    def dream_losses(self, step: Step) -> Terms:
        images, mismatches = self.generator(step.targets), []
        with ExitStack() as hooks:
            for layer in self.old_network.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    hook = layer.register_forward_pre_hook(
                        lambda norm, inputs: mismatches.append(mismatch(norm, inputs[0]))
                    )
                    hooks.enter_context(hook)
            logits = self.old_network.logits(self.machine.run(self.old_network.backbone, images))
        entropy = torch.special.entr(logits.softmax(1).mean(0).clamp(min=1e-12)).sum()
        blurred = avg_pool2d(images, 3, 1, 1, count_include_pad=False)
        return {
            "content": cross_entropy(logits / 1000, logits.argmax(1)),
            "variety": 1 - entropy / math.log(max(self.old_classes, 2)),
            "norms": NORM_WEIGHT * sum(mismatches, logits.new_zeros(())) / max(len(mismatches), 1),
            "smoothness": SMOOTHNESS_WEIGHT * mse_loss(images, blurred),
        }

    @torch.no_grad()
    def with_dreams(self, step: Step) -> Tensor:
        return torch.cat([step.images, self.generator(step.targets)])

    def losses(self, step: Step) -> Terms:
        if not self.old_classes:
            logits = self.network.logits(self.features(step.images))
            return {"classes": cross_entropy(logits, step.targets)}
        both = self.with_dreams(step)
        features, real = self.features(both), len(step.targets)
        old_logits = self.old_network.logits(self.old_features(both))
        new_share = len(self.present) / (len(self.present) + self.old_classes)
        local = self.cross_entropy(self.network.logits(features[:real]), step.targets, local=True)
        on_real, on_dreams = self.network.logits(features.detach()).tensor_split([real])
        errors = cross_entropy(on_dreams, old_logits[real:].argmax(1))
        weight = PAPER_HOLD_WEIGHT if self.is_paper else TUNED_HOLD_WEIGHT
        change = self.old_network.logits(features) - old_logits
        real_share = new_share if self.is_paper else TUNED_REAL_SHARE
        return {
            "classes": new_share * local,
            "balance": torch.lerp(errors, cross_entropy(on_real, step.targets), real_share),
            "drift": (self.settings.penalty or weight) * change.square().mean(),
        }


def mismatch(norm: nn.BatchNorm2d, maps: Tensor) -> Tensor:
    """The divergence between the statistics that the layer knows and those of the maps."""
    assert norm.running_mean is not None
    assert norm.running_var is not None
    variance, mean = torch.var_mean(maps.float(), (0, 2, 3), correction=0)
    variance, known = variance + 1e-8, norm.running_var + 1e-8
    ratio = (known + (norm.running_mean - mean).square()) / variance
    return ((variance / known).log() + ratio - 1).mean() / 2
