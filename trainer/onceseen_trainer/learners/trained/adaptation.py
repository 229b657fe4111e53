"""Fitting a pretrained encoder to the first batch, before it is frozen.

Only the scales and shifts of its normalisation layers learn, as in FSA (Panos et al., ICCV 2023).
They are weights that it has anyway, so the exported graph and its speed stay the same.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from onceseen_trainer.encoders.devices import uses_gpu
from onceseen_trainer.encoders.machine import Machine, explaining_memory_errors, reusing_memory
from onceseen_trainer.encoders.networks import PixelEncoder, load_pretrained
from onceseen_trainer.encoders.source import find_weights
from onceseen_trainer.learners.contract import Batch
from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.settings import LearningSettings
from onceseen_trainer.learners.trained.memory.class_statistics import by_class
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.engine import Engine
from onceseen_trainer.learners.trained.training.images import Images

RECIPE = Recipe(batch_size=16, learning_rate=3e-3, weight_decay=0, freeze_norm=True)
_IMAGES_SHOWN = {False: 300, True: 20_000}
_MOST_EPOCHS = 20
_LOGIT_SCALE = 10
_IMAGES_PER_MEAN = 4
_NORMS = (nn.LayerNorm, nn.GroupNorm, nn.BatchNorm2d)


def adapted(learning: LearningSettings, batch: Batch) -> PixelEncoder:
    settings = batch.job.settings
    gpus = [0] if uses_gpu(settings.device) else []
    with torch.random.fork_rng(gpus), reusing_memory(), explaining_memory_errors():
        encoder = load_pretrained(find_weights(learning.encoder), learning.preset)
        encoder.requires_grad_(False)
        for layer in encoder.modules():
            if isinstance(layer, _NORMS):
                layer.requires_grad_(True)
        machine = Machine.of(settings)
        machine.place(encoder)
        images = Images([(batch.pixels, batch.targets)], machine.device)
        centre, head = _nearest_mean(encoder, images, machine)

        def losses(step: Step) -> Terms:
            embeddings = machine.run(encoder, 255 * step.images.permute(0, 2, 3, 1))
            cosines = normalize(embeddings - centre) @ normalize(head.weight).T
            return {"classes": cross_entropy(_LOGIT_SCALE * cosines, step.targets)}

        epochs = min(max(round(_IMAGES_SHOWN[machine.is_gpu] / len(images)), 1), _MOST_EPOCHS)
        recipe = replace(RECIPE, epochs=epochs).under(learning)
        engine = Engine(machine, batch.job, str(learning.seed))
        engine.fit("adaptation", [(encoder, 1), (head, 0.1)], images, losses, recipe)
    return encoder.cpu().requires_grad_(False)


@torch.no_grad()
def _nearest_mean(encoder: nn.Module, images: Images, machine: Machine) -> tuple[Tensor, nn.Linear]:
    """A head that starts at random would drag the encoder away from what it knows."""
    classes = np.unique(images.targets)
    rows = np.concatenate([np.flatnonzero(images.targets == c)[:_IMAGES_PER_MEAN] for c in classes])
    batches = images.batches(rows, RECIPE.batch_size)
    embeddings = torch.cat([machine.run(encoder, pixels) for pixels, _ in batches])
    means = torch.stack([own.mean(0) for _, own in by_class(embeddings, images.targets[rows])])
    head = nn.Linear(means.shape[1], len(means), bias=False, device=machine.device)
    head.weight.copy_(normalize(means - means.mean(0)))
    return means.mean(0), head
