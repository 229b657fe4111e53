"""What the methods that train an adapter share.

Each lesson's embeddings are added to the sums that `prototype` keeps, which give the class means
and the whitening. The encoder is frozen, so those never go stale. The adapter and its head then
train in the whitened space, with the method's own losses.
"""

import copy
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from onceseen_protocol.images import Pixels
from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.encoders.machine import Machine, explaining_memory_errors
from onceseen_trainer.encoders.onnx_graphs import product
from onceseen_trainer.learners.contract import Batch, Groups, Targets, Tensors
from onceseen_trainer.learners.pretrained.prototype import LOGIT_SCALE, Prototype
from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.settings import Augmentation, LearningSettings
from onceseen_trainer.learners.trained.adapters.network import Adapter
from onceseen_trainer.learners.trained.memory.regrouping import regrouped
from onceseen_trainer.learners.trained.network_method import under_prefix
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.engine import Engine
from onceseen_trainer.learners.trained.training.images import Images

TEMPERATURE = 0.05
# However large the lesson, or the adapter would soon know its photos by heart.
STEPS = 60
DRIFT_WEIGHT = 10
_MOST_OLD_WEIGHT = 10
_ROWS_AT_ONCE = 2048


class Points(Images):
    """Whitened embeddings, which the engine takes as they are."""

    @staticmethod
    def augmented(pixels: Tensor, kind: Augmentation) -> Tensor:
        return pixels

    def offsets(self, means: Tensor) -> Tensor:
        """Of each from its class's mean."""
        return torch.tensor(self.read(np.arange(len(self)))) - means[self.targets]


class AdapterMethod:
    """A subclass overrides `losses`, and perhaps `prepare` and `remember`."""

    frozen = True
    # Adam would move the weights as far on photos that are all answered rightly as on any.
    recipe = Recipe(optimizer="sgd", learning_rate=3e-4, weight_decay=0)

    def __init__(self, settings: LearningSettings, tensors: Tensors) -> None:
        self.settings = settings
        self.statistics = Prototype(under_prefix(tensors, "statistics."))
        self.weights, self.memory = (
            {name: torch.tensor(array) for name, array in under_prefix(tensors, prefix).items()}
            for prefix in ("adapter.", "memory.")
        )
        self._batches = int(tensors.get("batches", 0))

    def prepare(self, points: Points) -> None:
        """Runs before training."""

    def losses(self, step: Step) -> Terms:
        raise NotImplementedError

    def remember(self, points: Points) -> None:
        """Runs after training. Only the adapter and `self.memory` outlive the batch."""

    def logits(self, features: Tensor) -> Tensor:
        return features @ self.adapter.head().T / TEMPERATURE

    def drift(self, points: Tensor, features: Tensor) -> Tensor:
        """By the mean distance from the features that the last batch left."""
        distances: Tensor = (features - self.old_adapter.features(points)).norm(dim=1)
        return DRIFT_WEIGHT * distances.mean()

    def old_targets(self) -> Tensor:
        return torch.randint(self.old_classes, [self.recipe.batch_size])

    def learn(self, batch: Batch) -> None:
        with torch.random.fork_rng([]), explaining_memory_errors():
            points = self.begin(batch)
            self.prepare(points)
            self.engine.fit(
                self.settings.method, [(self.adapter, 1)], points, self.losses, self.recipe
            )
            self.remember(points)
        self.weights = self.adapter.state_dict()
        self._batches += 1

    def begin(self, batch: Batch) -> Points:
        embeddings = batch.embeddings
        assert embeddings is not None
        # A GPU would gain nothing on so little.
        machine = Machine.of(batch.job.settings.model_copy(update={"device": "cpu"}))
        self.engine = Engine(machine, batch.job, f"{self.settings.seed} {self._batches}")
        self.engine.reseed("begin")
        self.old_classes = len(self.statistics.sums)
        # For rehearsal, so that an old class counts as much as one in the batch.
        self.old_weight = min(self.old_classes / len(np.unique(batch.targets)), _MOST_OLD_WEIGHT)
        self.statistics.learn(batch)
        space = self.statistics.space()
        self.adapter = Adapter(torch.tensor(space.means), self.weights)
        self.old_adapter = copy.deepcopy(self.adapter).requires_grad_(False)
        starts = range(0, len(embeddings), _ROWS_AT_ONCE)
        rows = np.vstack([space.points(embeddings[at : at + _ROWS_AT_ONCE]) for at in starts])
        points, recipe = Points([(rows, batch.targets)], machine.device), type(self).recipe
        recipe = recipe.under(self.settings)
        usual = max(round(STEPS / points.steps_per_epoch(recipe.batch_size)), 1)
        rate = (self.old_classes and recipe.later_learning_rate) or recipe.learning_rate
        self.recipe = replace(recipe, epochs=recipe.epochs or usual, learning_rate=rate)
        return points

    @torch.no_grad()
    def scores(self, pixels: Pixels, embeddings: Floats) -> Floats:
        space = self.statistics.space()
        adapter = Adapter(torch.tensor(space.means), self.weights)
        return np.asarray(LOGIT_SCALE * adapter(torch.tensor(space.points(embeddings))).numpy())

    @torch.no_grad()
    def export_head(self) -> bytes:
        """The whitening is multiplied into the weights, so that no square matrix is sent.
        Familiarity is `prototype`'s."""
        space = self.statistics.space()
        adapter = Adapter(torch.tensor(space.means), self.weights)
        head = LOGIT_SCALE * adapter.head().T
        direct, plain = product("direct", "centred", space.unwhitened(head.numpy()))
        down, narrow = product("narrow", "centred", space.unwhitened(adapter.down.detach().numpy()))
        body = f"""
            {direct}
            {down}
            active = Relu(narrow)
            scores = Gemm(active, up, direct)
        """
        return self.statistics.head_with(body, plain | narrow | {"up": (adapter.up @ head).numpy()})

    def without(self, embeddings: Floats, targets: Targets) -> AbstractContextManager[None]:
        """They leave the means and the whitening, which decide nearly every answer. What they did
        to the adapter stays."""
        return self.statistics.without(embeddings, targets)

    def whitened(self, embeddings: Floats) -> Floats:
        return self.statistics.whitened(embeddings)

    def regroup(self, groups: Groups, images: Sequence[int]) -> None:
        self.statistics.regroup(groups, images)
        self.weights, self.memory = (
            regrouped(tensors, groups, images) for tensors in (self.weights, self.memory)
        )

    def tensors(self) -> Tensors:
        kept = {f"statistics.{name}": array for name, array in self.statistics.tensors().items()}
        for prefix, tensors in {"adapter": self.weights, "memory": self.memory}.items():
            kept |= {f"{prefix}.{name}": t.contiguous().numpy() for name, t in tensors.items()}
        return kept | {"batches": np.array(self._batches)}
