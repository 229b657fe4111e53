"""VAE pseudo-rehearsal on an adapter. The autoencoder learns how an embedding differs from its
class's mean, so one small network serves every class, and old classes do not fade."""

import copy
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.trained.adapters.method import TEMPERATURE, AdapterMethod, Points
from onceseen_trainer.learners.trained.generative import VaeSettings
from onceseen_trainer.learners.trained.generative.autoencoder import LATENTS
from onceseen_trainer.learners.trained.memory.class_statistics import by_class, grown
from onceseen_trainer.learners.trained.network_method import under_prefix
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.losses import with_margin

_HIDDEN = 64
_AUTOENCODER_RATE = 3e-3
# Parts of the plain logit to one with the margin.
BLEND = 5


class OffsetAutoencoder(nn.Module):
    """For offsets of about unit variance in each direction."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.encoder, self.decoder = (
            nn.Sequential(nn.Linear(before, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, after))
            for before, after in [(size, 2 * LATENTS), (LATENTS, size)]
        )

    def draw(self, count: int, spread: float = 1) -> Tensor:
        drawn: Tensor = self.decoder(spread * torch.randn(count, LATENTS))
        return drawn

    def losses(self, offsets: Tensor) -> Terms:
        mean, log_variance = self.encoder(offsets).chunk(2, dim=1)
        log_variance = log_variance.clamp(max=4)
        redrawn = self.decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        return {
            "error": (redrawn - offsets).square().sum(1).mean() / 2,
            "divergence": (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2,
        }


class Vae(AdapterMethod):
    settings: VaeSettings

    def prepare(self, points: Points) -> None:
        means = self.adapter.means
        self.radius = points.offsets(means).square().mean().sqrt().clamp(min=1e-6)
        self.autoencoder = OffsetAutoencoder(means.shape[1])
        self.autoencoder.load_state_dict(under_prefix(self.memory, "autoencoder."), strict=False)
        self.old_autoencoder = copy.deepcopy(self.autoencoder).requires_grad_(False)

    def losses(self, step: Step) -> Terms:
        terms = {"classes": self._errors(step.images, step.targets).mean()}
        if self.old_classes:
            old = self.old_targets()
            offsets = self.radius * self.old_autoencoder.draw(
                len(old), self.settings.vae_spread or 1
            )
            drawn = self.adapter.means[old] + offsets
            errors = self._errors(drawn, old) * self.selected(drawn, old)
            terms["generated"] = self.old_weight * errors.mean()
        return terms

    def selected(self, drawn: Tensor, targets: Tensor) -> Tensor:
        """Those that are nearest to their own class's mean, and no further than a real one was."""
        distances, nearest = torch.cdist(drawn, self.adapter.means).min(1)
        is_typical = distances <= self.radius * self.memory["distances"][targets]
        return ((nearest == targets) & is_typical) | (self.settings.vae_selection is False)

    def remember(self, points: Points) -> None:
        means = self.adapter.means

        def losses(step: Step) -> Terms:
            real = (step.images - means[step.targets]) / self.radius
            drawn = self.old_autoencoder.draw(len(real) if self.old_classes else 0)
            return self.autoencoder.losses(torch.cat([real, drawn]))

        recipe = replace(self.recipe, optimizer="adam", learning_rate=_AUTOENCODER_RATE)
        self.engine.fit("autoencoder", [(self.autoencoder, 1)], points, losses, recipe)
        self.memory |= self.autoencoder.state_dict(prefix="autoencoder.")
        greatest = self.memory["distances"] = grown(self.memory.get("distances"), means, len(means))
        for target, offsets in by_class(points.offsets(means) / self.radius, points.targets):
            greatest[target] = greatest[target].maximum(offsets.norm(dim=1).max())

    def _errors(self, points: Tensor, targets: Tensor) -> Tensor:
        features, head = self.adapter.features(points), self.adapter.head()
        plain = self.settings.vae_margin is False
        logits = features @ head.T if plain else with_margin(features, head, targets, BLEND)
        return cross_entropy(logits / TEMPERATURE, targets, reduction="none")
