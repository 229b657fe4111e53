"""What the methods share whose backbone learns from the first batch alone."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.contract import Batch, Targets
from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.network_method import NetworkMethod
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images

LOGIT_SCALE = 3
SMOOTHING = 0.1


class FrozenAfterFirstBatch(NetworkMethod):
    """A subclass overrides `absorb`, and serves a head from what that keeps."""

    # PyCIL's, without its AutoAugment.
    paper = Recipe(batch_size=128, optimizer="sgd", learning_rate=0.1, weight_decay=5e-4)
    tuned = Recipe(learning_rate=1.5e-3)

    @property
    def frozen(self) -> bool:
        return self.classes > 0

    def absorb(self, features: Tensor, targets: Targets) -> None:
        """Takes every batch, the first too, on the CPU."""
        raise NotImplementedError

    def losses(self, step: Step) -> Terms:
        logits = self.network.logits(self.features(step.images))
        if self.is_paper:
            return {"classes": cross_entropy(logits, step.targets)}
        smoothed = cross_entropy(LOGIT_SCALE * logits, step.targets, label_smoothing=SMOOTHING)
        return {"classes": smoothed}

    def remember(self, images: Images) -> None:
        self.absorb(self.features_of(images).cpu(), images.targets)

    def learn(self, batch: Batch) -> nn.Module | None:
        if not self.frozen:
            return super().learn(batch)
        assert batch.embeddings is not None
        # Whether or not it serves, the network's head must have a row for each class.
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.network.grow_head(self.classes, len(batch.labels))
        self.classes = len(batch.labels)
        self.absorb(torch.from_numpy(batch.embeddings[:]), batch.targets)
        return None
