"""DGR: deep generative replay (Shin et al., 2017), with a VAE as van de Ven and Tolias have it.

In each step the old generator draws images, and the old classifier labels them. Both new networks
learn from these and the real ones, weighted by the share of the classes that each stands for.

Our version draws more than it needs, and keeps what the old classifier is sure of, evenly over the
classes. Its classifier sees real images as the generator redraws them, or it would take every sharp
image for a new class.
"""

import copy
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.generative.autoencoder import LATENTS, Autoencoder
from onceseen_trainer.learners.trained.network_method import NetworkMethod
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images

CANDIDATES = 3
SURENESS_POWER = 8
ERROR_WEIGHT = 2


class Dgr(NetworkMethod):
    paper = Recipe(batch_size=128, weight_decay=0, schedule="constant", augmentation="none")
    tuned = replace(paper, learning_rate=3e-3, schedule="cosine")
    views = 2

    def prepare(self, images: Images) -> Images:
        side, grey = self.settings.image_size, bool(self.settings.grey)
        assert side
        self.temporary["autoencoder"] = self.autoencoder = Autoencoder(side, grey, False, deep=True)
        self.restore_module("autoencoder", self.autoencoder)
        self.old_autoencoder = copy.deepcopy(self.autoencoder).requires_grad_(False)
        return images

    def losses(self, step: Step) -> Terms:
        real_share = len(self.present) / (len(self.present) + self.old_classes)
        seen = step.images if self.is_paper else self._redrawn(step.images)
        terms = {"real": real_share * self._both_losses(step.images, seen, step.targets)}
        if self.old_classes:
            drawn, labels = self.replayed(len(step.targets))
            terms["replayed"] = (1 - real_share) * self._both_losses(drawn, drawn, labels)
        return terms

    @torch.no_grad()
    def replayed(self, count: int) -> tuple[Tensor, Tensor]:
        candidates = count * (1 if self.is_paper else CANDIDATES)
        latents = torch.randn(candidates, LATENTS, device=self.present.device)
        drawn = self.old_autoencoder.decode(latents).sigmoid().expand(-1, 3, -1, -1)
        chances = self.old_network.logits(self.old_features(drawn)).softmax(1)
        sureness, labels = chances.max(1)
        if self.is_paper:
            return drawn, labels
        weights = sureness**SURENESS_POWER / chances.sum(0)[labels]
        # A draw without replacement, by these weights.
        kept = (weights / torch.empty_like(weights).exponential_()).topk(count).indices
        return drawn[kept], labels[kept]

    @torch.no_grad()
    def _redrawn(self, images: Tensor) -> Tensor:
        latents, _ = self.autoencoder.encode(images, None)
        return self.autoencoder.decode(latents).sigmoid().expand_as(images)

    def _both_losses(self, images: Tensor, seen: Tensor, labels: Tensor) -> Tensor:
        """The generator learns the images, and the classifier what it has `seen` of them."""
        error, divergence = self.autoencoder.losses(images)
        logits = self.network.logits(self.features(seen))
        weight = 1 if self.is_paper else ERROR_WEIGHT
        return cross_entropy(logits, labels) + weight * error + divergence

    def remember(self, images: Images) -> None:
        self.keep_module("autoencoder", self.autoencoder)
