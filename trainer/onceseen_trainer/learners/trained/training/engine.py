"""The one training loop. A method gives it modules, images and loss terms."""

import csv
import time
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.progress import log, track
from onceseen_protocol.text import counted
from onceseen_trainer.encoders.machine import Machine
from onceseen_trainer.learners.contract import Job
from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.training.checkpoint import Checkpoint, History
from onceseen_trainer.learners.trained.training.descent import Descent, Losses, Modules
from onceseen_trainer.learners.trained.training.images import Images

_SECONDS_BETWEEN_LINES = 60


class Engine:
    """Trains on one batch of the stream."""

    def __init__(self, machine: Machine, job: Job, seed: str) -> None:
        self.machine = machine
        self._job = job
        self._seed = seed

    def reseed(self, *place: object) -> None:
        """Chance depends only on the place in the run, so a resumed run matches an unbroken one."""
        torch.manual_seed(zlib.crc32(repr((self._seed, *place)).encode()))

    def fit(
        self, stage: str, modules: Modules, images: Images, losses: Losses, recipe: Recipe
    ) -> None:
        """Each module comes with a factor for the learning rate. They are left in eval mode."""
        assert recipe.epochs
        trained = nn.ModuleList(module for module, _ in modules)
        self.machine.place(trained)
        augment = partial(images.augmented, kind=recipe.augmentation)
        descend = Descent(self.machine, modules, recipe, augment, losses)
        checkpoint = Checkpoint(self._job, stage, recipe, trained, descend.optimizer)
        history = checkpoint.restore()
        name = f"{self._job.name}, {stage}"
        log.info(
            "%s: %s on %s, with %s%s",
            *(name, counted(recipe.epochs, "epoch"), counted(len(images), "image"), self.machine),
            f", continuing after epoch {len(history)}" if history else "",
        )
        for module in trained.train().modules():
            if recipe.freeze_norm and isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()
        per_epoch = images.steps_per_epoch(recipe.batch_size)

        def steps() -> Iterator[None]:
            assert recipe.epochs
            said_at = time.monotonic()
            for epoch in range(len(history), recipe.epochs):
                self.reseed(stage, epoch)
                started, sums = time.monotonic(), torch.zeros((), device=self.machine.device)
                batches = enumerate(images.epoch(recipe.batch_size), epoch * per_epoch)
                for number, (pixels, targets) in batches:
                    rate = recipe.rate_at((number + 0.5) / (recipe.epochs * per_epoch))
                    terms = descend(pixels, targets, number, rate)
                    sums = sums + torch.stack(list(terms.values()))
                    yield
                _check_finite([sums, *trained.state_dict().values()], name, epoch)
                means = dict(zip(terms, (sums / per_epoch).tolist(), strict=True))
                timing = {"learning_rate": rate, "seconds": time.monotonic() - started}
                history.append({"epoch": epoch + 1, "loss": sum(means.values())} | means | timing)
                _write_losses(self._job.losses(stage), history)
                checkpoint.save_if_due(history)
                if time.monotonic() - said_at > _SECONDS_BETWEEN_LINES:
                    log.info("%s: epoch %d, loss %.3g", name, epoch + 1, history[-1]["loss"])
                    said_at = time.monotonic()

        for _ in track(steps(), name, (recipe.epochs - len(history)) * per_epoch):
            pass
        trained.eval().zero_grad()
        self.reseed(stage, "after")


def _check_finite(tensors: Sequence[Tensor], name: str, epoch: int) -> None:
    if not torch.stack([tensor.isfinite().all() for tensor in tensors]).all():
        raise OnceseenError(
            f"{name}: the loss or a weight became NaN or infinite in epoch {epoch + 1}. "
            "Lower the learning_rate setting, and run again."
        )


def _write_losses(path: Path, history: History) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(history[0]))
        writer.writeheader()
        writer.writerows({name: f"{value:.6g}" for name, value in row.items()} for row in history)
