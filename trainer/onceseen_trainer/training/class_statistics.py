"""Each class's count, mean feature and covariance, kept in a method's memory."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from onceseen_trainer.methods.interface import Targets


def by_class(features: Tensor, targets: Targets) -> Iterator[tuple[int, Tensor]]:
    for target in np.unique(targets).tolist():
        yield target, features[np.flatnonzero(targets == target).tolist()]


def grown(kept: Tensor | None, like: Tensor, *shape: int) -> Tensor:
    """Zeros of this shape, with the kept rows first."""
    tensor = like.new_zeros(shape)
    if kept is not None:
        tensor[: len(kept)] = kept
    return tensor


def add_statistics(
    memory: dict[str, Tensor], features: Tensor, targets: Targets, classes: int, covariance: bool
) -> None:
    """A class that returns is pooled with what was known of it."""
    width = features.shape[1]
    shapes = {"counts": (), "means": (width,)} | (
        {"covariances": (width, width)} if covariance else {}
    )
    for name, shape in shapes.items():
        memory[name] = grown(memory.get(name), features, classes, *shape)
    for target, rows in by_class(features, targets):
        before, added = float(memory["counts"][target]), len(rows)
        total, shift = before + added, rows.mean(0) - memory["means"][target]
        if covariance:
            offsets = rows - rows.mean(0)
            scatter = memory["covariances"][target] * max(before - 1, 0) + offsets.T @ offsets
            scatter += torch.outer(shift, shift) * before * added / total
            memory["covariances"][target] = scatter / max(total - 1, 1)
        memory["means"][target] += shift * added / total
        memory["counts"][target] = total
