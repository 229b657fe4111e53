"""Loss terms for methods to build on."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

_TEMPERATURE = 2


def distillation(logits: Tensor, old_logits: Tensor) -> Tensor:
    """Over the old classes only, and with no factor of the temperature squared."""
    old = (old_logits / _TEMPERATURE).softmax(1)
    return cross_entropy(logits[:, : old.shape[1]] / _TEMPERATURE, old)


def feature_drift(features: Tensor, old_features: Tensor, batch_size: int) -> Tensor:
    """PASS's one norm over a whole mini-batch, scaled as if that had the paper's 64 images."""
    drift: Tensor = torch.linalg.vector_norm(features - old_features) * (64 / batch_size) ** 0.5
    return drift


def with_margin(
    features: Tensor, weights: Tensor, targets: Tensor, blend: Tensor | float
) -> Tensor:
    """L-Softmax's logits (Liu et al., 2016) for a margin of 2: the true class is scored as if its
    angle were twice as wide. `blend` is how many parts of the plain logit go to one of that."""
    logits = features @ weights.T
    plain = logits.gather(1, targets[:, None])
    lengths = features.norm(dim=1, keepdim=True) * weights[targets].norm(dim=1, keepdim=True)
    cosine = plain / (lengths + 1e-10)
    doubled = 2 * cosine.square() - 1
    # Past a right angle the cosine of twice the angle would rise again.
    falling = torch.where(cosine >= 0, doubled, -doubled - 2)
    return logits.scatter(1, targets[:, None], (blend * plain + lengths * falling) / (1 + blend))
