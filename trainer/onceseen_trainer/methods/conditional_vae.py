"""Our version of VAE pseudo-rehearsal, and the default. It changes two things.

The paper's autoencoder trains on its own samples, which blur with every batch. Here it is told each
image's class, and for old classes its decoder is only held to what it drew before.

The paper's classifier sees sharp images of new classes and blurred ones of old, and learns to go by
sharpness. Here it sees generated images of every class.
"""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from onceseen_trainer.methods.interface import Targets
from onceseen_trainer.methods.vae import DRAWN_AT_ONCE, Vae
from onceseen_trainer.training.autoencoder import LATENTS
from onceseen_trainer.training.engine import Step, Terms
from onceseen_trainer.training.images import Images
from onceseen_trainer.training.recipe import Recipe

AUTOENCODER = Recipe(batch_size=128, learning_rate=3e-3, weight_decay=0, augmentation="none")
ERROR_WEIGHT = 4
HOLD_WEIGHT = 20
# Samples from a wider prior cover the rare shapes of a class.
WIDTH = 1.2
_FEWEST_GENERATED = 200


class ConditionalVae(Vae):
    tuned = Recipe(learning_rate=2e-3)
    selects_by_default = False

    def prepare(self, images: Images) -> Images:
        self.autoencoder = self.load_autoencoder(self.classes)
        self.old_autoencoder = copy.deepcopy(self.autoencoder).requires_grad_(False)
        epochs = self.epochs_for(images, 4 * self.autoencoder.operations_per_image)
        recipe = replace(AUTOENCODER, epochs=epochs)
        self.engine.fit("autoencoder", [(self.autoencoder, 1)], images, self.drawing_losses, recipe)
        generated = self.generate(self.classes, max(self.quota(images), _FEWEST_GENERATED))
        self.mixture = Images([generated], images.device)
        return self.mixture

    def drawing_losses(self, step: Step) -> Terms:
        error, divergence = self.autoencoder.losses(step.images, step.targets)
        terms = {"error": ERROR_WEIGHT * error, "divergence": divergence}
        if self.old_classes:
            count, device = len(step.targets), step.targets.device
            drawn = self._latents(count), torch.randint(self.old_classes, [count], device=device)
            change = self.autoencoder.decode(*drawn) - self.old_autoencoder.decode(*drawn)
            terms["held_drawings"] = HOLD_WEIGHT * change.square().sum() / count
        return terms

    def draw(self, wanted: Targets, selects: bool) -> tuple[Tensor, Targets, Targets]:
        labels = np.resize(wanted, max(DRAWN_AT_ONCE, len(wanted)))
        targets = torch.from_numpy(labels).to(self.machine.device)
        images = self.autoencoder.decode(self._latents(len(labels)), targets)
        if not (selects and self.old_classes):
            return images, labels, np.ones(len(labels), bool)
        nearest, is_typical = self.nearest_mean(images)
        return images, labels, (is_typical & (nearest == labels)) | (labels >= self.old_classes)

    def remember(self, images: Images) -> None:
        self.keep(self.mixture)

    def _latents(self, count: int) -> Tensor:
        return WIDTH * torch.randn(count, LATENTS, device=self.machine.device)
