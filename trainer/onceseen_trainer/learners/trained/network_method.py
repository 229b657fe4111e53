"""What all methods that train a network share. docs/reference/training.md shows how to add one."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from onceseen_protocol.images import Pixels
from onceseen_protocol.images.likeness import is_grey
from onceseen_protocol.models.runtime import Floats
from onceseen_protocol.progress import log
from onceseen_trainer.encoders.devices import uses_gpu
from onceseen_trainer.encoders.machine import Machine, explaining_memory_errors, reusing_memory
from onceseen_trainer.encoders.onnx_graphs import linear_head
from onceseen_trainer.encoders.source import find_weights
from onceseen_trainer.learners.contract import Batch, Groups, Tensors
from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.settings import LearningSettings
from onceseen_trainer.learners.trained.memory.regrouping import regrouped
from onceseen_trainer.learners.trained.training.augmentation import as_images
from onceseen_trainer.learners.trained.training.backbones import Backbone, Blueprint, find_blueprint
from onceseen_trainer.learners.trained.training.choices import affordable_epochs
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.engine import Engine
from onceseen_trainer.learners.trained.training.images import Images
from onceseen_trainer.learners.trained.training.network import Network, ServedEncoder

# Pretrained weights need only a nudge, while the head starts from nothing.
_PRETRAINED_RATE_FACTOR = 0.1

_Value = TypeVar("_Value")


class NetworkMethod:
    """A subclass overrides `losses`, and whichever of the other hooks it needs."""

    paper = Recipe()
    tuned = Recipe()
    outputs_per_class = 1
    # How many images go through the network for each one in a mini-batch.
    views = 1.0
    hidden: int | None = None
    bias = True
    unit_length = False
    every_depth = False

    def __init__(self, settings: LearningSettings, tensors: Tensors) -> None:
        self.settings = settings
        self.is_paper = settings.variant == "paper"
        saved = {name: torch.tensor(array) for name, array in tensors.items()}
        self.memory = under_prefix(saved, "memory.")
        self.machine = Machine(torch.device("cpu"))
        self.classes = int(saved.get("classes", 0))
        self.batches = int(saved.get("batches", 0))
        if saved:
            self._blueprint = Blueprint.model_validate_json(tensors["blueprint"].tobytes())
            self.network = self.build(pretrained=False)
            self.network.grow_head(0, self.classes * self.outputs_per_class)
            self.network.load_state_dict(under_prefix(saved, "network."))
            self.network.eval()

    @property
    def frozen(self) -> bool:
        return False

    # Hooks

    def prepare(self, images: Images) -> Images:
        """Runs before training, and gives the images to train on."""
        return images

    def losses(self, step: Step) -> Terms:
        raise NotImplementedError

    def remember(self, images: Images) -> None:
        """Runs after training. Only the network and `self.memory` outlive the batch."""

    def served_head(self) -> tuple[Tensor, Tensor]:
        """One row of weights and one bias per class."""
        head, step = self.network.head, self.outputs_per_class
        return head.weight[::step], head.bias[::step] if self.bias else torch.zeros(self.classes)

    # For hooks to use

    def features(self, images: Tensor) -> Tensor:
        return self.machine.run(self.network.backbone, images)

    @torch.no_grad()
    def old_features(self, images: Tensor) -> Tensor:
        """From the network as the previous batch left it."""
        return self.machine.run(self.old_network.backbone, images)

    @torch.no_grad()
    def features_of(self, images: Images, old: bool = False, mirrored: bool = False) -> Tensor:
        """Of every image, in order and without random augmentation."""
        batches = images.batches(np.arange(len(images)), self.recipe.batch_size)
        features = self.old_features if old else self.features
        seen = (pixels.flip(2) if mirrored else pixels for pixels, _ in batches)
        return torch.cat([features(as_images(pixels)) for pixels in seen])

    def batch_losses(self, images: Images) -> Iterator[Tensor]:
        """The plain cross-entropy of each mini-batch in one epoch."""
        for pixels, targets in images.epoch(self.recipe.batch_size):
            yield cross_entropy(self.network.logits(self.features(as_images(pixels))), targets)

    def keep_module(self, name: str, module: nn.Module) -> None:
        self.memory |= {f"{name}.{key}": value for key, value in module.state_dict().items()}

    def restore_module(self, name: str, module: nn.Module) -> None:
        """As far as it was kept: a table of classes may have grown since."""
        self.machine.place(module)
        for key, kept in under_prefix(self.memory, f"{name}.").items():
            module.state_dict()[key][tuple(map(slice, kept.shape))] = kept

    def cross_entropy(self, logits: Tensor, targets: Tensor, local: bool = False) -> Tensor:
        """A local softmax spans only this batch's classes, and so needs two of them."""
        if (self.settings.softmax or ("local" if local else "global")) == "local":
            logits = logits if len(self.present) < 2 else logits + self._absent
        return cross_entropy(logits, targets)

    def epochs_for(self, images: Images, operations_per_image: float) -> int:
        steps = images.steps_per_epoch(self.recipe.batch_size)
        return self.recipe.epochs or affordable_epochs(
            operations_per_image, len(images), steps, self.machine.is_gpu
        )

    # What the loop calls

    def learn(self, batch: Batch) -> nn.Module | None:
        gpus = [0] if uses_gpu(batch.job.settings.device) else []
        with torch.random.fork_rng(gpus), reusing_memory(), explaining_memory_errors():
            images = self.begin(batch)
            self.has_moved = self.train(self.prepare(images))
            self.remember(images)
        self.batches += 1
        self.network.cpu()
        self.memory = {name: tensor.cpu() for name, tensor in self.memory.items()}
        # A Jetson's GPU shares its memory with the export and with an edge node.
        torch.cuda.empty_cache()
        encoder = ServedEncoder(self.network, self.unit_length)
        return copy.deepcopy(encoder) if self.has_moved else None

    def begin(self, batch: Batch) -> Images:
        self.machine = Machine.of(batch.job.settings)
        self.engine = Engine(self.machine, batch.job, f"{self.settings.seed} {self.batches}")
        self.engine.reseed("begin")
        device = self.machine.device
        self.old_classes, self.classes = self.classes, len(batch.labels)
        if not self.old_classes:
            assert self.settings.backbone
            self._blueprint = find_blueprint(self.settings.backbone, bool(self.settings.pretrained))
            self.network = self.build(pretrained=bool(self.settings.pretrained))
        self.old_network = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.network.grow_head(
            *(n * self.outputs_per_class for n in (self.old_classes, self.classes))
        )
        for network in (self.network, self.old_network):
            self.machine.place(network)
        self.memory = {name: tensor.to(device) for name, tensor in self.memory.items()}
        # Modules that train beside the network, and are dropped afterwards.
        self.temporary = nn.ModuleDict()
        self.present = torch.from_numpy(np.unique(batch.targets)).to(device)
        self._absent = torch.full([self.classes], -torch.inf, device=device)
        self._absent = self._absent.index_fill(0, self.present, 0)
        self.recipe = self._recipe()
        if self.settings.grey and _has_colour(batch):
            log.warning(
                "Batch %s has colour, which this home ignores. If colour matters, learn into a new "
                "home with the setting grey = false.",
                batch.job.name,
            )
        return Images([(batch.pixels, batch.targets)], device)

    def train(self, images: Images) -> bool:
        """Whether there was any epoch to train."""
        if not (epochs := self.epochs_for(images, self.network.operations_per_image * self.views)):
            return False
        rest = nn.ModuleList([self.network.neck, self.network.head, self.temporary])
        factor = _PRETRAINED_RATE_FACTOR if self.settings.pretrained else 1
        modules = [(self.network.backbone, factor), (rest, 1)]
        recipe = replace(self.recipe, epochs=epochs)
        with self.machine.compiling(self.network.backbone, self.old_network.backbone):
            self.engine.fit(self.settings.method, modules, images, self.losses, recipe)
        return True

    @torch.no_grad()
    def scores(self, pixels: Pixels, embeddings: Floats) -> Floats:
        own = ServedEncoder(self.network, self.unit_length)(torch.tensor(pixels))
        return self.head_scores(own).numpy()

    def head_scores(self, embeddings: Tensor) -> Tensor:
        """A head that is not linear overrides this and `export_head`."""
        weights, bias = self.served_head()
        return embeddings @ weights.T + bias

    def regroup(self, groups: Groups, images: Sequence[int]) -> None:
        weights = regrouped(self.network.state_dict(), groups, images)
        self.memory, self.classes = regrouped(self.memory, groups, images), len(groups)
        self.network.grow_head(0, self.classes * self.outputs_per_class)
        self.network.load_state_dict(weights)

    def export_head(self) -> bytes:
        weights, bias = (tensor.detach().numpy() for tensor in self.served_head())
        return linear_head(weights.T, bias)

    def tensors(self) -> Tensors:
        kept = {f"network.{name}": tensor for name, tensor in self.network.state_dict().items()}
        kept |= {f"memory.{name}": tensor for name, tensor in self.memory.items()}
        return {name: tensor.detach().contiguous().numpy() for name, tensor in kept.items()} | {
            "classes": np.array(self.classes),
            "batches": np.array(self.batches),
            "blueprint": np.frombuffer(self._blueprint.model_dump_json().encode(), np.uint8),
        }

    def build(self, pretrained: bool) -> Network:
        name, side = self.settings.backbone, self.settings.image_size
        assert name
        assert side
        weights = find_weights(name) if pretrained else None
        backbone = Backbone(self._blueprint, side, bool(self.settings.grey), weights)
        backbone.every_depth = self.every_depth
        return Network(backbone, side, self.hidden, self.bias)

    def _recipe(self) -> Recipe:
        recipe = (self.paper if self.is_paper else self.tuned).under(self.settings)
        if not self.old_classes:
            # A few steps on a few classes would only spoil pretrained statistics.
            frozen = recipe.freeze_norm and bool(self.settings.pretrained)
            return replace(recipe, freeze_norm=frozen)
        return replace(
            recipe,
            learning_rate=recipe.later_learning_rate or recipe.learning_rate,
            # The statistics of a single class would spoil every other.
            freeze_norm=recipe.freeze_norm or len(self.present) == 1,
        )


def _has_colour(batch: Batch) -> bool:
    _, firsts = np.unique(batch.targets, return_index=True)
    return not all(is_grey(batch.pixels[[first]][0]) for first in firsts.tolist())


def under_prefix(saved: Mapping[str, _Value], prefix: str) -> dict[str, _Value]:
    return {name.removeprefix(prefix): t for name, t in saved.items() if name.startswith(prefix)}
