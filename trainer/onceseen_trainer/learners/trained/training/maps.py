"""The feature maps inside a backbone, for methods that distil more than its output."""

from collections.abc import Callable
from contextlib import ExitStack

from torch import Tensor, nn


def with_maps(
    backbone: nn.Module, features_of: Callable[[Tensor], Tensor], images: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """The features, and the last map of each width, in the order of their depth. A backbone with
    no convolution has none."""
    by_width: dict[int, Tensor] = {}

    def note(layer: nn.Module, inputs: object, output: Tensor) -> None:
        if output.ndim == 4 and output.shape[2] > 1:
            by_width.pop(output.shape[1], None)
            by_width[output.shape[1]] = output

    with ExitStack() as hooks:
        for layer in backbone.modules():
            if isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
                hooks.enter_context(layer.register_forward_hook(note))
        return features_of(images), list(by_width.values())
