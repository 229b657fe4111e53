"""Synaptic intelligence (Zenke et al., 2017): hold the weights whose steps lowered the loss."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from onceseen_trainer.learners.trained.regularised.ewc import Ewc
from onceseen_trainer.learners.trained.training.descent import Step, Terms
from onceseen_trainer.learners.trained.training.images import Images

DAMPING = 0.1


class Path(nn.Module):
    """What each weight's steps have taken off the loss. As a module, it is saved with training."""

    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.weights = nn.Buffer(weights)
        self.gradient = nn.Buffer(torch.zeros_like(weights))
        self.gain = nn.Buffer(torch.zeros_like(weights))

    def reach(self, weights: Tensor) -> None:
        self.gain.sub_(self.gradient * (weights - self.weights))
        self.weights.copy_(weights)


class Si(Ewc):
    # Twice FACIL's, whose penalty is not halved.
    weight = 0.2

    def prepare(self, images: Images) -> Images:
        self._start = _flat(self.network.parameters()).detach()
        self.temporary["path"] = self.path = Path(self._start.clone())
        return super().prepare(images)

    def losses(self, step: Step) -> Terms:
        terms, weights = super().losses(step), list(self.network.parameters())
        gradient = _flat(torch.autograd.grad(terms["classes"], weights, materialize_grads=True))
        now = _flat(weights)
        self.path.reach(now.detach())
        self.path.gradient.copy_(gradient)
        # The same value and gradient, without a second pass back through the network.
        terms["classes"] = terms["classes"].detach() + gradient @ (now - now.detach())
        return terms

    def remember(self, images: Images) -> None:
        weights = dict(self.network.named_parameters())
        self.path.reach(now := _flat(weights.values()).detach())
        # A negative importance would reward drift.
        importance = (self.path.gain / ((now - self._start).square() + DAMPING)).clamp(min=0)
        parts = importance.split([weight.numel() for weight in weights.values()])
        named = {name: p.view(weights[name].shape) for name, p in zip(weights, parts, strict=True)}
        self.anchors.keep(named, torch.add)


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])
