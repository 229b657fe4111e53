"""Loss terms that several methods use."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy


def distillation(logits: Tensor, old_logits: Tensor, temperature: float = 2) -> Tensor:
    """Over the old classes only, and with no factor of the temperature squared."""
    old = (old_logits / temperature).softmax(1)
    return cross_entropy(logits[:, : old.shape[1]] / temperature, old)


def feature_drift(features: Tensor, old_features: Tensor, batch_size: int) -> Tensor:
    """PASS's one norm over a whole mini-batch, scaled as if that had the paper's 64 images."""
    drift: Tensor = torch.linalg.vector_norm(features - old_features) * (64 / batch_size) ** 0.5
    return drift
