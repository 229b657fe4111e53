"""Digits for a method to learn without the loop around it."""

from pathlib import Path

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from onceseen.testing import SIDE, Harness, examples
from onceseen_trainer.learners.catalogue import METHODS
from onceseen_trainer.learners.pretrained import PRETRAINED
from onceseen_trainer.learners.trained.training.augmentation import as_images
from onceseen_trainer.learners.trained.training.descent import Step

__all__ = ["SIDE", "examples"]

QUICK = {"backbone": "dense", "grey": True, "augmentation": "none", "epochs": 4}
EVERY_METHOD = [{"method": name} for name in METHODS] + [{"method": "vae", "variant": "paper"}]
NETWORK_METHODS = [each for each in EVERY_METHOD if each["method"] not in PRETRAINED]
ADAPTERS = [{"method": name, "backbone": "adapter"} for name in ("pass", "il2a", "afc-po", "vae")]


def name_of(settings):
    return "-".join(map(str, settings.values()))


class Pupil(Harness):
    def __init__(self, **settings):
        super().__init__(Path.cwd(), **QUICK | settings)

    def embedded(self, pixels):
        if self.settings.method != "inspection":
            return super().embedded(pixels)
        # Each pixel's patch is the 3 by 3 pixels around it.
        padded = np.pad(pixels[..., 0] / np.float32(255), ((0, 0), (1, 1), (1, 1)))
        return sliding_window_view(padded, (3, 3), (1, 2)).reshape(len(pixels), -1)

    def about_to_learn(self, values, moved=0.02):
        """Gives a step of the next batch, with the weights a little off where they were."""
        self.method.prepare(self.method.begin(self.batch(*examples(values, range(32)))))
        with torch.no_grad():
            for weight in self.method.network.parameters():
                weight += moved * torch.randn_like(weight)
        pixels, targets = examples(values, range(8))
        device = self.method.machine.device
        images, targets = as_images(torch.tensor(pixels)), torch.tensor(targets)
        return Step(images.to(device), targets.to(device), torch.zeros((), device=device))
