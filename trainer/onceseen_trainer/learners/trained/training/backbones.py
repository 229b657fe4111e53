"""The networks that turn an image into features. timm takes seconds to import, so only those that
need it do."""

import difflib
import json
import math
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from onceseen_protocol.errors import OnceseenError
from onceseen_trainer.encoders.source import find_weights, identify
from onceseen_trainer.learners.trained.training.stages import has_stages, pooled_stages

# CIFAR-100's channel statistics, which PASS and IL2A use.
_MEAN, _STD = [0.5071, 0.4867, 0.4408], [0.2675, 0.2565, 0.2761]


def _cifar_resnet18(channels: int, side: int) -> nn.Module:
    """ResNet-18 with a 3x3 stem and no pooling after it."""
    from timm.models.resnet import BasicBlock

    layers: list[nn.Module] = [*_convolution(channels, 64), nn.ReLU(inplace=True)]
    before = 64
    for width in (64, 128, 256, 512):
        stride = width // before
        shortcut = nn.Sequential(*_convolution(before, width, 1, stride)) if stride > 1 else None
        layers += [BasicBlock(before, width, stride, shortcut), BasicBlock(width, width)]
        before = width
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
    return network


def _small_cnn(channels: int, side: int) -> nn.Module:
    """Pooling before the norm leaves it a quarter of the values, which matters on a CPU."""
    layers: list[nn.Module] = []
    for before, width in [(channels, 32), (32, 64), (64, 128), (128, 256)]:
        convolution, norm = _convolution(before, width)
        pooling = [nn.MaxPool2d(2, ceil_mode=True)] if width < 256 else []
        layers += [convolution, *pooling, norm, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def _tiny_cnn(channels: int, side: int) -> nn.Module:
    """It keeps positions and has no norm, so it carries over from generated images to real ones."""
    return nn.Sequential(
        *(nn.Conv2d(channels, 16, 5, 2, 2), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, 1, 1), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * math.ceil(side / 4) ** 2, 128), nn.ReLU()),
    )


def _dense(channels: int, side: int) -> nn.Module:
    inputs = channels * side * side
    return nn.Sequential(
        nn.Flatten(), nn.Linear(inputs, 400), nn.ReLU(), nn.Linear(400, 128), nn.ReLU()
    )


def _convolution(before: int, after: int, size: int = 3, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after)]


OWN = {
    "cifar-resnet18": _cifar_resnet18,
    "tiny-cnn": _tiny_cnn,
    "small-cnn": _small_cnn,
    "dense": _dense,
}


class Blueprint(BaseModel):
    """Enough to build a backbone again without its source."""

    architecture: str
    arguments: dict[str, Any] = {}
    mean: list[float] = _MEAN
    std: list[float] = _STD
    # The side that a timm model was made for, and whether it takes no other.
    side: int | None = None
    fixed_side: bool = False


def find_blueprint(name: str, pretrained: bool) -> Blueprint:
    if name in OWN:
        return Blueprint(architecture=name)
    import timm

    is_timm_name = "/" not in name and not Path(name).expanduser().is_dir()
    if is_timm_name and not timm.is_model(name):
        close = difflib.get_close_matches(name, [*OWN, *timm.list_models()], n=1)
        raise OnceseenError(
            f"Unknown backbone '{name}'. Choose from: {', '.join(OWN)}, or any timm model by name "
            f"or in a folder, such as {close[0] if close else 'resnet18'}."
        )
    if is_timm_name and not pretrained:
        architecture = name.partition(".")[0]
        known = timm.models.get_pretrained_cfg(architecture)
        config = {"architecture": architecture, "pretrained_cfg": known.to_dict() if known else {}}
    else:
        identify(folder := find_weights(name))
        config = json.loads((folder / "config.json").read_bytes())
    if "architecture" not in config:
        raise OnceseenError(
            f"A backbone must be a timm model, and '{name}' is not. Try resnet18, or give it as "
            "--encoder with --backbone adapter."
        )
    inputs: Any = config.get("pretrained_cfg", {})
    return Blueprint.model_validate(
        {
            "architecture": config["architecture"],
            "arguments": config.get("model_args", {}),
            "side": inputs.get("input_size", [224])[-1],
            "fixed_side": inputs.get("fixed_input_size", False),
            **{key: inputs[key] for key in ("mean", "std") if key in inputs},
        }
    )


class Backbone(nn.Module):
    """Takes RGB from 0 to 1, so that no method has to know the normalisation."""

    def __init__(self, blueprint: Blueprint, side: int, grey: bool, weights: Path | None) -> None:
        super().__init__()
        own = OWN.get(blueprint.architecture)
        self.grey = grey and own is not None
        # Whether the features come from every stage of one of our convolutional networks.
        self.every_depth = False
        channels = 1 if self.grey else 3
        self.mean = nn.Buffer(torch.tensor(blueprint.mean[:channels]).view(-1, 1, 1))
        self.std = nn.Buffer(torch.tensor(blueprint.std[:channels]).view(-1, 1, 1))
        self.layers = own(channels, side) if own else _timm_model(blueprint, weights)
        for layer in self.layers.modules():
            if isinstance(layer, nn.Conv2d):
                _avoid_crash(layer)

    def forward(self, images: Tensor) -> Tensor:
        if self.grey:
            images = images.mean(1, keepdim=True)
        images = (images - self.mean) / self.std
        if self.every_depth and has_stages(self.layers):
            return pooled_stages(self.layers, images)
        features: Tensor = self.layers(images)
        return features


def _timm_model(blueprint: Blueprint, weights: Path | None) -> nn.Module:
    import timm

    if weights:
        return timm.create_model(f"local-dir:{weights}", pretrained=True, num_classes=0)
    arguments: dict[str, Any] = blueprint.arguments | {"num_classes": 0}
    return timm.create_model(blueprint.architecture, **arguments)


def _avoid_crash(layer: nn.Conv2d) -> None:
    """On a CPU, PyTorch segfaults in the backward pass of a strided 1x1 convolution on RGB with
    channels last, as in FastViT's stem. Skipping the pixels first gives the same result."""
    if (layer.in_channels, layer.kernel_size, layer.stride) == (3, (1, 1), (2, 2)):
        layer.stride = 1, 1
        layer.register_forward_pre_hook(lambda _, inputs: inputs[0][..., ::2, ::2])


@torch.no_grad()
def check_size(blueprint: Blueprint, side: int) -> None:
    backbone = Backbone(blueprint, side, grey=False, weights=None).eval()
    try:
        backbone(torch.zeros(1, 3, side, side))
    except (RuntimeError, AssertionError) as error:
        raise OnceseenError(
            f"'{blueprint.architecture}' cannot take images of {side} pixels. "
            f"Set image_size = {blueprint.side}, the size that it was made for."
        ) from error
