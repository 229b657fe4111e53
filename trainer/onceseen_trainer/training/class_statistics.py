"""Each class's count, mean feature and covariance, kept in a method's memory."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from onceseen_trainer.methods.interface import Targets

SHRINKAGE = 0.1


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
    memory: dict[str, Tensor],
    features: Tensor,
    targets: Targets,
    classes: int,
    covariance: Literal["each", "pooled"] | None,
) -> None:
    """A class that returns is pooled with what was known of it."""
    width = features.shape[1]
    shapes: dict[str, tuple[int, ...]] = {"counts": (classes,), "means": (classes, width)}
    if covariance == "each":
        shapes["covariances"] = classes, width, width
    elif covariance == "pooled":
        shapes["scatter"] = width, width
    for name, shape in shapes.items():
        memory[name] = grown(memory.get(name), features, *shape)
    for target, rows in by_class(features, targets):
        before, added = float(memory["counts"][target]), len(rows)
        total, shift = before + added, rows.mean(0) - memory["means"][target]
        memory["means"][target] += shift * added / total
        memory["counts"][target] = total
        if covariance is None:
            continue
        offsets = rows - rows.mean(0)
        scatter = offsets.T @ offsets + torch.outer(shift, shift) * before * added / total
        if covariance == "each":
            scatter += memory["covariances"][target] * max(before - 1, 0)
            memory["covariances"][target] = scatter / max(total - 1, 1)
        else:
            memory["scatter"] += scatter


def pooled_discriminant(memory: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    return discriminant(memory["means"], memory["scatter"] / memory["counts"].sum())


def discriminant(means: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
    """The best linear head for Gaussian classes that share a covariance, as weights and biases."""
    variance = covariance.trace().clamp(min=1e-6) / len(covariance)
    shrunk = (1 - SHRINKAGE) * covariance + SHRINKAGE * variance * torch.eye(len(covariance))
    centre = means.mean(0)
    weights = torch.linalg.solve(shrunk, (means - centre).T).T
    return weights, -(weights * (means + centre)).sum(1) / 2
