"""Our version of VAE pseudo-rehearsal, and the default. Constants come from held-out MNIST and
Fashion-MNIST training images.

The paper's autoencoder trains on its own samples, which blur with every batch. Here it is told each
image's class, each class draws from a Gaussian fitted to its own latents, and for old classes the
decoder is only held to what it drew before.

The paper's classifier sees sharp images of new classes and blurred ones of old, and learns to go by
sharpness. Here it sees generated images of every class, roughened to be as varied as real ones.
"""

import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from onceseen_trainer.learners.contract import Targets
from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.generative.autoencoder import LATENTS
from onceseen_trainer.learners.trained.generative.vae import DRAWN_AT_ONCE, Vae
from onceseen_trainer.learners.trained.memory.class_statistics import add_statistics
from onceseen_trainer.learners.trained.network_method import under_prefix
from onceseen_trainer.learners.trained.training.augmentation import as_images
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images

ERROR_WEIGHT = 2
HOLD_WEIGHT = 20
# Samples from a wider Gaussian cover the rare shapes of a class.
SPREAD = 1.2
# A class of few images spans few directions.
_LEAST_VARIANCE = 0.02
_FEWEST_GENERATED = 200
_LATENT = "latent."


class ConditionalVae(Vae):
    tuned = Recipe(learning_rate=2e-3)
    margin_by_default = False
    selects_by_default = False

    def prepare(self, images: Images) -> Images:
        self.autoencoder = self.load_autoencoder(self.classes)
        self.old_autoencoder = copy.deepcopy(self.autoencoder).requires_grad_(False)
        if self.old_classes:
            self._factor_covariances()
        self.fit_autoencoder(images, self.drawing_losses)
        self._fit_latents(images)
        generated = self.generate(self.classes, max(self.quota(images), _FEWEST_GENERATED))
        self.mixture = Images([generated], images.device)
        return self.mixture

    def drawing_losses(self, step: Step) -> Terms:
        error, divergence = self.autoencoder.losses(step.images, step.targets)
        terms = {"error": ERROR_WEIGHT * error, "divergence": divergence}
        if self.old_classes:
            old = torch.randint(self.old_classes, step.targets.shape, device=step.targets.device)
            latents = self.latents(old)
            now, before = (a.decode(latents, old) for a in (self.autoencoder, self.old_autoencoder))
            change = now.sigmoid() - before.sigmoid()
            terms["held_drawings"] = HOLD_WEIGHT * change.square().sum() / len(old)
        return terms

    def draw(self, wanted: Targets, selects: bool) -> tuple[Tensor, Targets, Targets]:
        labels = np.resize(wanted, max(DRAWN_AT_ONCE, len(wanted)))
        targets = torch.from_numpy(labels).to(self.machine.device)
        images = _roughened(self.autoencoder.decode(self.latents(targets), targets))
        if not (selects and self.old_classes):
            return images, labels, np.ones(len(labels), bool)
        nearest, is_typical = self.nearest_mean(images)
        return images, labels, (is_typical & (nearest == labels)) | (labels >= self.old_classes)

    def remember(self, images: Images) -> None:
        self.keep(self.mixture)

    def latents(self, targets: Tensor) -> Tensor:
        spread = self.settings.vae_spread or SPREAD
        noise = spread * torch.randn(len(targets), LATENTS, 1, device=targets.device)
        offsets: Tensor = self._factors[targets] @ noise
        return self.memory[_LATENT + "means"][targets] + offsets[..., 0]

    @torch.no_grad()
    def _fit_latents(self, images: Images) -> None:
        batches = images.batches(np.arange(len(images)), DRAWN_AT_ONCE)
        latents = torch.cat([self.autoencoder.encode(as_images(p), t)[0] for p, t in batches])
        kept = under_prefix(self.memory, _LATENT)
        add_statistics(kept, latents, images.targets, self.classes, covariance="each")
        self.memory |= {_LATENT + name: tensor for name, tensor in kept.items()}
        self._factor_covariances()

    def _factor_covariances(self) -> None:
        floor = _LEAST_VARIANCE * torch.eye(LATENTS, device=self.machine.device)
        self._factors = torch.linalg.cholesky(self.memory[_LATENT + "covariances"] + floor)


def _roughened(logits: Tensor) -> Tensor:
    """Each image gets its own amounts of grain, blotches and contrast."""
    grain, blotches, contrast = torch.rand(3, len(logits), 1, 1, 1, device=logits.device)
    coarse = interpolate(torch.randn_like(logits[..., ::2, ::2]), logits.shape[2:], mode="bilinear")
    noisy: Tensor = logits + grain * torch.randn_like(logits) + 2 * blotches * coarse
    return torch.sigmoid(noisy * (1 + contrast / 2))
