"""GDumb (Prabhu et al., ECCV 2020): keep equally many images of each class, chosen at random, and
train a new network on those alone. The paper's version also pastes images into each other."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.trained.references.exemplars import Exemplars
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images


class Gdumb(Exemplars):
    def prepare(self, images: Images) -> Images:
        images, share = super().prepare(images), self.share(images)
        shuffled = torch.randperm(len(images)).numpy()
        rows = [shuffled[images.targets[shuffled] == c][:share] for c in range(self.classes)]
        self.training_images = images.only(np.concatenate(rows))
        self.network = self.build(bool(self.settings.pretrained))
        self.network.grow_head(0, self.classes)
        self.recipe = replace(self.recipe, freeze_norm=False)
        return self.training_images

    def losses(self, step: Step) -> Terms:
        if not self.is_paper:
            return super().losses(step)
        images, share = cut_and_mixed(step.images)
        logits = self.network.logits(self.features(images))
        own, others = (cross_entropy(logits, step.targets.roll(by)) for by in (0, 1))
        return {"classes": torch.lerp(own, others, share)}

    def remember(self, images: Images) -> None:
        self.keep(np.arange(len(self.training_images)))


def cut_and_mixed(images: Tensor) -> tuple[Tensor, Tensor]:
    """In half of all steps, a square of each image comes from the one before. With its share."""
    side, device = images.shape[2], images.device
    chance, area, row, column = torch.rand(4, device=device)
    places = (torch.arange(side, device=device) + 0.5) / side
    rows, columns = ((places - centre).abs() < area.sqrt() / 2 for centre in (row, column))
    pasted = rows[:, None] & columns & (chance < 0.5)
    return torch.where(pasted, images.roll(1, 0), images), pasted.float().mean()
