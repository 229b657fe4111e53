"""Training goes on with every image so far. It keeps them all, which makes it the ceiling."""

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.contract import Targets
from onceseen_trainer.learners.trained.references.finetune import Finetune
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images


class Joint(Finetune):
    def prepare(self, images: Images) -> Images:
        if self.old_classes:
            images = images.beside(*(self.memory[n].cpu().numpy() for n in ("pixels", "targets")))
        self.training_images = images
        return images

    def losses(self, step: Step) -> Terms:
        logits = self.network.logits(self.features(step.images))
        return {"classes": cross_entropy(logits, step.targets)}

    def remember(self, images: Images) -> None:
        self.keep(np.arange(len(self.training_images)))

    def keep(self, rows: Targets) -> None:
        self.memory["pixels"] = torch.from_numpy(self.training_images.read(rows))
        self.memory["targets"] = torch.from_numpy(self.training_images.targets[rows])
