"""The ways to learn a batch."""

from collections.abc import Callable

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.settings import LearningSettings
from onceseen_trainer.methods.interface import Method, Tensors
from onceseen_trainer.methods.linear import Linear
from onceseen_trainer.methods.nearest_mean import NearestMean
from onceseen_trainer.methods.prototype import Prototype

# Given no tensors, a method starts from nothing.
MethodFactory = Callable[[LearningSettings, Tensors], Method]

METHODS: dict[str, MethodFactory] = {
    "prototype": lambda _, tensors: Prototype(tensors),
    "nearest-mean": lambda _, tensors: NearestMean(tensors),
    "linear": lambda _, tensors: Linear(tensors),
}
# These keep all their training data. They are reference points, for replay only.
NOT_INCREMENTAL = {"linear"}


def find_method(name: str) -> MethodFactory:
    if name not in METHODS:
        raise OnceseenError(f"Unknown method '{name}'. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]
