"""Elastic weight consolidation (Kirkpatrick et al., 2017), with one running Fisher diagonal.

The paper leaves open how to meet new classes. Its variant here is the one that comparisons cite,
PyCIL's: a local softmax, and a capped Fisher diagonal from the gradients of whole mini-batches.
"""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from onceseen_trainer.learners.trained.memory.importance import Anchors
from onceseen_trainer.learners.trained.references.finetune import Finetune
from onceseen_trainer.learners.trained.training.augmentation import as_images
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images

_SAMPLED_IMAGES = 200
PAPER_WEIGHT = 1000
MOST_IMPORTANCE = 1e-4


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
        self.anchors.keep(fisher, halfway)

    def sampled_logits(self, images: Images) -> Iterator[Tensor]:
        """One image at a time, since the mean gradient of several is far smaller."""
        for pixels, _ in images.batches(torch.randperm(len(images))[:_SAMPLED_IMAGES].numpy(), 1):
            yield self.network.logits(self.features(as_images(pixels)))[0]

    def _log_likelihoods(self, images: Images) -> Iterator[Tensor]:
        """Under a label drawn from the network's own answer."""
        for logits in self.sampled_logits(images):
            likelihoods = logits.log_softmax(0)
            yield likelihoods[likelihoods.detach().exp().multinomial(1)].sum()


def halfway(old: Tensor, new: Tensor) -> Tensor:
    """FACIL's way to merge the importance of two tasks."""
    return (old + new) / 2


class PaperEwc(Ewc):
    weight = PAPER_WEIGHT
    local_softmax = True

    def prepare(self, images: Images) -> Images:
        super().prepare(images)
        # Earlier releases kept it without the cap.
        for importance in self.anchors.importance.values():
            importance.clamp_(max=MOST_IMPORTANCE)
        return images

    def remember(self, images: Images) -> None:
        fisher = self.anchors.mean_gradient(self.batch_losses(images), torch.square)
        capped = {name: each.clamp(max=MOST_IMPORTANCE) for name, each in fisher.items()}
        self.anchors.keep(capped, partial(torch.lerp, weight=1 - self.old_classes / self.classes))
