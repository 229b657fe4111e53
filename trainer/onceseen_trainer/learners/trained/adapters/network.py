"""The adapter, and the head on it. Both work on whitened embeddings, where the class means have
about unit length."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from onceseen_trainer.learners.trained.memory.class_statistics import grown

WIDTH = 32


class Adapter(nn.Module):
    """It starts as the identity, with each row of the head pointing at its class's mean."""

    def __init__(self, means: Tensor, saved: dict[str, Tensor]) -> None:
        super().__init__()
        classes, size = means.shape
        self.means = means
        self.down = nn.Parameter(saved["down"] if saved else torch.randn(size, WIDTH) / 8)
        self.up = nn.Parameter(saved.get("up", torch.zeros(WIDTH, size)))
        self.turns = nn.Parameter(grown(saved.get("turns"), means, classes, size))

    def features(self, points: Tensor) -> Tensor:
        return points + (points @ self.down).relu() @ self.up

    def head(self) -> Tensor:
        """A row is its class's mean, turned by what it has learned."""
        return normalize(normalize(self.means) + self.turns)

    def forward(self, points: Tensor) -> Tensor:
        return self.features(points) @ self.head().T
