"""One step of training. On a GPU it is recorded once as a CUDA graph and then replayed, since a
small network's step is otherwise bound by launching its kernels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from onceseen_protocol.progress import log
from onceseen_trainer.encoders.machine import Machine
from onceseen_trainer.learners.recipe import Recipe

# For float16. Our losses are large, so the usual 2**16 would skip the first steps of every batch.
_LOSS_SCALE = 2.0**8
# They choose the kernels and make the optimiser's state, neither of which can be recorded.
PLAIN_STEPS = 3


@dataclass(frozen=True)
class Step:
    # Augmented, from 0 to 1, as [batch, 3, height, width]. An adapter gets embeddings.
    images: Tensor
    targets: Tensor
    number: Tensor


# Weighted terms by name. Their sum is minimised.
Terms = dict[str, Tensor]
Losses = Callable[[Step], Terms]
Modules = Sequence[tuple[nn.Module, float]]


class Descent:
    """All that differs between two steps is in tensors, as a recording needs."""

    def __init__(
        self,
        machine: Machine,
        modules: Modules,
        recipe: Recipe,
        augment: Callable[[Tensor], Tensor],
        losses: Losses,
    ) -> None:
        self.optimizer = _optimizer(modules, recipe, machine)
        self._augment, self._losses = augment, losses
        self._scaler = torch.GradScaler(
            machine.device.type, _LOSS_SCALE, enabled=machine.dtype == torch.half
        )
        self._number = torch.zeros((), device=machine.device)
        self._graph = Graph(self.step) if machine.cuda_graph else None

    def __call__(self, rows: Tensor, targets: Tensor, number: int, rate: float) -> Terms:
        self._number.fill_(number)
        for group in self.optimizer.param_groups:
            group["lr"].fill_(rate * group["factor"])
        return (self._graph or self.step)(rows, targets)

    def step(self, rows: Tensor, targets: Tensor) -> Terms:
        """Nothing here reads a value back, so a GPU never waits for Python."""
        self.optimizer.zero_grad()
        terms = self._losses(Step(self._augment(rows), targets, self._number))
        self._scaler.scale(torch.stack(list(terms.values())).sum()).backward()
        self._scaler.step(self.optimizer)
        self._scaler.update()
        return {name: term.detach() for name, term in terms.items()}


class Graph:
    """A step that is replayed on tensors of its own, into which each mini-batch is copied."""

    def __init__(self, step: Callable[[Tensor, Tensor], Terms]) -> None:
        self._step, self._calls = step, 0
        self._replay: Callable[[], None] | None = None

    def __call__(self, *inputs: Tensor) -> Terms:
        self._calls += 1
        if self._calls <= PLAIN_STEPS:
            with side_stream():
                return self._step(*inputs)
        if self._calls == PLAIN_STEPS + 1:
            self._inputs = [each.clone() for each in inputs]
            try:
                self._terms, self._replay = recorded(lambda: self._step(*self._inputs))
            except RuntimeError as error:
                log.warning("Training without a CUDA graph, which is slower. %s", error)
        if not self._replay:
            return self._step(*inputs)
        for own, given in zip(self._inputs, inputs, strict=True):
            own.copy_(given)
        self._replay()
        return self._terms


@contextmanager
def side_stream() -> Iterator[None]:
    """The steps before a recording must not run on the default stream."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        yield
    torch.cuda.current_stream().wait_stream(stream)


def recorded(step: Callable[[], Terms]) -> tuple[Terms, Callable[[], None]]:
    """Recording runs nothing. Each replay fills in the terms."""
    graph = torch.cuda.CUDAGraph()
    # Other models may be training in other threads.
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        terms = step()
    return terms, graph.replay


def _optimizer(modules: Modules, recipe: Recipe, machine: Machine) -> torch.optim.Optimizer:
    groups = [
        {"params": weights, "factor": factor, "lr": torch.zeros((), device=machine.device)}
        for module, factor in modules
        if (weights := [each for each in module.parameters() if each.requires_grad])
    ]
    if recipe.optimizer == "sgd":
        sgd = torch.optim.SGD(groups, momentum=0.9, weight_decay=recipe.weight_decay, fused=True)
        # If float16 overflows in its first step, fused SGD leaves these uninitialised.
        for weight in (each for group in sgd.param_groups for each in group["params"]):
            sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        return sgd
    return torch.optim.Adam(
        groups, weight_decay=recipe.weight_decay, fused=True, capturable=machine.is_gpu
    )
