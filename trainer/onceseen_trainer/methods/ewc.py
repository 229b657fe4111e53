"""Elastic weight consolidation (Kirkpatrick et al., 2017), with one running Fisher diagonal."""

from collections.abc import Iterator

import torch
from torch import Tensor

from onceseen_trainer.methods.finetune import Finetune
from onceseen_trainer.training.augmentation import as_images
from onceseen_trainer.training.engine import Step, Terms
from onceseen_trainer.training.images import Images
from onceseen_trainer.training.importance import Anchors

_FISHER_IMAGES = 200


class Ewc(Finetune):
    # FACIL's is 5,000, on gradients of whole mini-batches, which are far smaller than ours.
    weight = 100.0

    def prepare(self, images: Images) -> Images:
        self.anchors = Anchors(self.network, self.memory)
        return images

    def losses(self, step: Step) -> Terms:
        terms = super().losses(step)
        if self.old_classes:
            terms["held_weights"] = (
                (self.settings.penalty or self.weight) / 2 * self.anchors.penalty()
            )
        return terms

    def remember(self, images: Images) -> None:
        fisher = self.anchors.mean_gradient(self._log_likelihoods(images), torch.square)
        # FACIL's way to merge tasks.
        self.anchors.keep(fisher, lambda old, new: (old + new) / 2)

    def _log_likelihoods(self, images: Images) -> Iterator[Tensor]:
        """One image at a time, under a label drawn from the network's own answer."""
        for pixels, _ in images.batches(torch.randperm(len(images))[:_FISHER_IMAGES].numpy(), 1):
            likelihoods = self.network.logits(self.features(as_images(pixels)))[0].log_softmax(0)
            yield likelihoods[likelihoods.detach().exp().multinomial(1)].sum()
