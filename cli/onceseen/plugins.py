"""What a package needs to add a method. docs/reference/plugins.md has the contract."""

from onceseen_trainer.encoders.onnx_graphs import linear_head
from onceseen_trainer.learners.contract import Batch, Learner, Tensors

__all__ = ["Batch", "Learner", "Tensors", "linear_head"]
