"""REMIND (Hayes et al., ECCV 2020). After the first batch, only the backbone's last block learns.
What goes into that block is kept for many images, compressed by product quantisation: each few
values are replaced by the number of the nearest of 256 centres.

The paper takes one image at a time, and mixes and crops the kept maps. Here they are rehearsed as
they are, beside each mini-batch. On a timm backbone, only the head learns.
"""

import copy
import math
import warnings

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.network_method import NetworkMethod
from onceseen_trainer.learners.trained.references import ExemplarSettings
from onceseen_trainer.learners.trained.references.exemplars import share_of_budget
from onceseen_trainer.learners.trained.training.augmentation import as_images
from onceseen_trainer.learners.trained.training.backbones import Backbone
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images

VALUES_PER_CODE = 8
_CENTRES = 256
_MOST_FITTED = 5000


class Remind(NetworkMethod):
    settings: ExemplarSettings
    paper = tuned = Recipe(learning_rate=3e-3, later_learning_rate=1e-3, freeze_norm=True)

    def prepare(self, images: Images) -> Images:
        if self.old_classes:
            self._split()
            self.network.backbone.requires_grad_(False)
            self.upper.requires_grad_(True)
        return images

    def losses(self, step: Step) -> Terms:
        if not self.old_classes:
            logits = self.network.logits(self.features(step.images))
            return {"classes": cross_entropy(logits, step.targets)}
        rows = torch.randint(
            len(self.memory["codes"]), step.targets.shape, device=step.targets.device
        )
        # New maps are compressed too, or the block would tell them from old ones by that.
        maps = self.machine.run(self.lower, step.images)
        codes = torch.cat([encoded(maps, self.memory["centres"]), self.memory["codes"][rows]])
        inputs = decoded(codes, self.memory["centres"])[:, : maps.shape[1]]
        new, old = self.network.logits(self.machine.run(self.upper, inputs)).chunk(2)
        old_share = self.old_classes / (self.old_classes + len(self.present))
        return {
            "classes": (1 - old_share) * cross_entropy(new, step.targets),
            "rehearsed": old_share * cross_entropy(old, self.memory["targets"][rows]),
        }

    @torch.no_grad()
    def remember(self, images: Images) -> None:
        self._split()
        rows, codes = torch.randperm(len(images)).numpy(), []
        if not self.old_classes:
            pixels, _ = next(images.batches(rows, 512))
            self.memory["centres"] = centres_of(self.machine.run(self.lower, as_images(pixels)))
        for pixels, _ in images.batches(rows, self.recipe.batch_size):
            maps = self.machine.run(self.lower, as_images(pixels))
            codes.append(encoded(maps, self.memory["centres"]))
        targets = [torch.from_numpy(images.targets[rows]).to(images.device)]
        if self.old_classes:
            codes, targets = [*codes, self.memory["codes"]], [*targets, self.memory["targets"]]
        every = torch.cat(targets)
        share = share_of_budget(
            self, self.settings, images.image_bytes, codes[0][0].nbytes, "codes"
        )
        kept = torch.cat([(every == c).nonzero()[:share, 0] for c in range(self.classes)])
        self.memory |= {"codes": torch.cat(codes)[kept], "targets": every[kept]}

    def _split(self) -> None:
        backbone = self.network.backbone
        assert isinstance(backbone, Backbone)
        self.lower, self.upper = copy.deepcopy(backbone).requires_grad_(False), nn.Sequential()
        if type(layers := backbone.layers) is nn.Sequential:
            weighted = [any(w.ndim > 1 for w in layer.parameters()) for layer in layers]
            last = int(np.flatnonzero(weighted)[-1])
            self.lower.layers = nn.Sequential(*list(self.lower.layers.children())[:last])
            self.upper.extend(list(layers)[last:])


def _pieces(maps: Tensor) -> Tensor:
    """From [image, channel, ...] to [piece, place, value]."""
    places = maps.movedim(1, -1).flatten(0, -2)
    pieces = math.ceil(places.shape[1] / VALUES_PER_CODE)
    places = pad(places, (0, pieces * VALUES_PER_CODE - places.shape[1]))
    return places.reshape(-1, pieces, VALUES_PER_CODE).transpose(0, 1)


def centres_of(maps: Tensor) -> Tensor:
    pieces = _pieces(maps).cpu()
    sample = pieces[:, torch.randperm(pieces.shape[1])[:_MOST_FITTED]].numpy()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        centres = [kmeans2(rows, rows[:_CENTRES].copy(), minit="matrix")[0] for rows in sample]
    return torch.tensor(np.stack(centres), device=maps.device)


def encoded(maps: Tensor, centres: Tensor) -> Tensor:
    """One byte for each piece, as [image, ..., piece]."""
    distances = torch.baddbmm(centres.square().sum(2)[:, None], _pieces(maps), centres.mT, alpha=-2)
    return distances.argmin(2).T.byte().reshape(len(maps), *maps.shape[2:], -1)


def decoded(codes: Tensor, centres: Tensor) -> Tensor:
    pieces = torch.arange(len(centres), device=codes.device)
    return centres[pieces, codes.long()].flatten(-2).movedim(-1, 1)
