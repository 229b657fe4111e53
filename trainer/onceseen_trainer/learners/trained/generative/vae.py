"""VAE pseudo-rehearsal (Mo and Chen), as the paper has it.

One autoencoder learns beside the classifier. Before a batch it generates images; the old classifier
labels each by the nearest class mean, and keeps those as near to it as real images were. Both
networks then train on the batch and these together. The paper has no public code: the networks'
sizes, the optimiser, the weight of the error and the bound on drawing are ours.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from onceseen_protocol.images import Pixels
from onceseen_trainer.learners.contract import Targets
from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.generative import VaeSettings
from onceseen_trainer.learners.trained.generative.autoencoder import LATENTS, Autoencoder, as_pixels
from onceseen_trainer.learners.trained.memory.class_statistics import by_class, grown
from onceseen_trainer.learners.trained.network_method import NetworkMethod
from onceseen_trainer.learners.trained.training.descent import Losses, Step, Terms
from onceseen_trainer.learners.trained.training.images import Images
from onceseen_trainer.learners.trained.training.losses import with_margin

_AUTOENCODER = Recipe(batch_size=128, learning_rate=3e-3, weight_decay=0, augmentation="none")
# With less, the drawings blur.
_ERROR_WEIGHT = 4
DRAWN_AT_ONCE = 512
# A class can become too rare ever to fill its quota.
_DRAWS_PER_KEPT = 20
_MOST_GENERATED = 30_000


class Vae(NetworkMethod):
    settings: VaeSettings
    paper = Recipe(batch_size=128, weight_decay=0, schedule="constant", augmentation="none")
    bias = False
    margin_by_default = True
    selects_by_default = True

    def prepare(self, images: Images) -> Images:
        self.autoencoder = self.load_autoencoder(classes=0)
        if self.old_classes:
            images = images.beside(*self.generate(self.old_classes, self.quota(images)))
        self.mixture = images
        return images

    def losses(self, step: Step) -> Terms:
        return {"classes": cross_entropy(self.margin_logits(step), step.targets)}

    def remember(self, images: Images) -> None:
        def losses(step: Step) -> Terms:
            error, divergence = self.autoencoder.losses(step.images, squares=True)
            return {"error": _ERROR_WEIGHT * error, "divergence": divergence}

        self.fit_autoencoder(self.mixture, losses)
        self.keep(self.mixture)

    def fit_autoencoder(self, images: Images, losses: Losses) -> None:
        # These two are the way out of a NaN or a lack of memory.
        given = self.settings.model_dump(include={"learning_rate", "batch_size"}, exclude_none=True)
        epochs = self.epochs_for(images, self.autoencoder.operations_per_image)
        recipe = replace(_AUTOENCODER, epochs=epochs, **given)
        self.engine.fit("autoencoder", [(self.autoencoder, 1)], images, losses, recipe)

    def margin_logits(self, step: Step) -> Tensor:
        features, given = self.features(step.images), self.settings.vae_margin
        if self.margin_by_default if given is None else given:
            # The margin comes in as in the public PyTorch port, down to its authors' safe floor.
            blend = (100 * 0.99**step.number).clamp(min=5)
            return with_margin(features, self.network.head.weight, step.targets, blend)
        return self.network.logits(features)

    def quota(self, images: Images) -> int:
        return max(min(len(images) // len(self.present), _MOST_GENERATED // self.classes), 1)

    @torch.no_grad()
    def generate(self, classes: int, quota: int) -> tuple[Pixels, Targets]:
        given = self.settings.vae_selection
        selects = self.selects_by_default if given is None else given
        wanted, pixels, targets = np.full(classes, quota), [], []
        for _ in range(-(-_DRAWS_PER_KEPT * classes * quota // DRAWN_AT_ONCE)):
            images, labels, is_typical = self.draw(np.flatnonzero(wanted), selects)
            kept = np.concatenate(
                [np.flatnonzero((labels == c) & is_typical)[:n] for c, n in enumerate(wanted)]
            )
            pixels.append(as_pixels(images[kept.tolist()]))
            targets.append(labels[kept])
            wanted -= np.bincount(labels[kept], minlength=classes)
            if not wanted.any():
                break
        return np.concatenate(pixels), np.concatenate(targets)

    def draw(self, wanted: Targets, selects: bool) -> tuple[Tensor, Targets, Targets]:
        """Images, their classes, and which of them may be kept."""
        latents = torch.randn(DRAWN_AT_ONCE, LATENTS, device=self.machine.device)
        images = self.autoencoder.decode((self.settings.vae_spread or 1) * latents).sigmoid()
        if selects:
            return images, *self.nearest_mean(images)
        labels = self.old_network.logits(self.old_features(images.expand(-1, 3, -1, -1))).argmax(1)
        return images, labels.cpu().numpy(), np.ones(len(images), bool)

    def nearest_mean(self, images: Tensor) -> tuple[Targets, Targets]:
        """With whether each image lies between its class's least and greatest distance."""
        features = self.old_features(images.expand(-1, 3, -1, -1))
        distances, labels = torch.cdist(features, self.memory["means"]).min(1)
        least, greatest = self.memory["distances"][labels].T
        return labels.cpu().numpy(), ((least <= distances) & (distances <= greatest)).cpu().numpy()

    def load_autoencoder(self, classes: int) -> Autoencoder:
        side, grey = self.settings.image_size, bool(self.settings.grey)
        assert side
        autoencoder = Autoencoder(side, grey, self.settings.vae_convolutional, classes)
        self.restore_module("autoencoder", autoencoder)
        return autoencoder

    def keep(self, images: Images) -> None:
        """A class that could not be generated keeps its last mean and distances."""
        self.keep_module("autoencoder", self.autoencoder)
        features = self.features_of(images)
        for name, width in {"means": self.network.width, "distances": 2}.items():
            self.memory[name] = grown(self.memory.get(name), features, self.classes, width)
        for target, rows in by_class(features, images.targets):
            self.memory["means"][target] = rows.mean(0)
            self.memory["distances"][target] = torch.stack(
                (rows - rows.mean(0)).norm(dim=1).aminmax()
            )
