"""Pretrained weights as torch modules that map uint8 pixels to an embedding."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, resolve_model_data_config
from timm.layers import resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize

from onceseen_trainer.encoders.presets import SHAPES, View


class PixelEncoder(nn.Module):
    """Takes uint8 [batch, height, width, 3], so that no reader has to know the normalisation."""

    def __init__(
        self,
        features: nn.Module,
        size: tuple[int, int],
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__()
        self.features = features
        self.height, self.width = size
        self.mean = nn.Buffer(torch.tensor(mean).view(1, 3, 1, 1) * 255)
        self.std = nn.Buffer(torch.tensor(std).view(1, 3, 1, 1) * 255)

    def forward(self, pixels: Tensor) -> Tensor:
        images = (pixels.float().permute(0, 3, 1, 2) - self.mean) / self.std
        return normalize(self.features(images), dim=1)


class TokensAtFourDepths(nn.Module):
    """Earlier blocks keep the colour and print that tell look-alike products apart."""

    def __init__(self, transformer: VisionTransformer, pooling: str) -> None:
        super().__init__()
        self._pooling = pooling
        self.transformer = transformer

    def forward(self, images: Tensor) -> Tensor:
        depth = len(self.transformer.blocks)
        blocks: Any = self.transformer.forward_intermediates(
            images,
            indices=[depth * quarter // 4 - 1 for quarter in (1, 2, 3, 4)],
            return_prefix_tokens=True,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        class_token = blocks[-1][1][:, 0]
        parts = [class_token, *(patches.mean(1) for patches, _ in blocks)]
        if self._pooling == "centre":
            middles = (_middle(patches).mean((1, 2)) for patches, _ in blocks)
            # The last block's mean keeps the edges in sight.
            parts = [class_token, parts[-1], *middles]
        elif self._pooling == "spreads":
            offsets = (patches - patches.mean(1, keepdim=True) for patches, _ in blocks)
            parts += [(offset * offset).mean(1).sqrt() for offset in offsets]
        return torch.cat([normalize(part, dim=1) for part in parts], dim=1)


def _middle(patches: Tensor) -> Tensor:
    side = math.isqrt(patches.shape[1])
    inner = slice(side // 4, side - side // 4)
    return torch.unflatten(patches, 1, (side, side))[:, inner, inner]


class PatchGrid(nn.Module):
    """Halfway up, a patch still describes its own place, and the rest need not be run."""

    def __init__(self, transformer: VisionTransformer) -> None:
        super().__init__()
        transformer.blocks = transformer.blocks[: len(transformer.blocks) // 2]
        transformer.norm = nn.Identity()
        self.transformer = transformer

    def forward(self, images: Tensor) -> Tensor:
        patches = self.transformer.forward_features(images)[:, 1:]
        return layer_norm(patches, patches.shape[2:]).flatten(1)


class _Gelu(nn.Module):
    """In the order that ONNX Runtime fuses into one operator, which PyTorch's own is not."""

    def forward(self, x: Tensor) -> Tensor:
        return x * (torch.erf(x / math.sqrt(2)) + 1) * 0.5


def load_pretrained(folder: Path, view: View) -> PixelEncoder:
    config = json.loads((folder / "config.json").read_bytes())
    if config.get("model_type") == "dinov2":
        side, pooling = SHAPES[view]
        transformer = _dinov2(config, load_file(folder / "model.safetensors"), side)
        features = (
            PatchGrid(transformer)
            if pooling == "none"
            else TokensAtFourDepths(transformer, pooling)
        )
        size = side, side
        return PixelEncoder(features, size, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD).eval()
    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
    data = resolve_model_data_config(model)
    return PixelEncoder(model, data["input_size"][1:], data["mean"], data["std"]).eval()


def _dinov2(config: dict[str, int], weights: dict[str, Tensor], side: int) -> VisionTransformer:
    """Loads the transformers format into timm's network, which spares a second model library."""
    model = VisionTransformer(
        img_size=side,
        patch_size=config["patch_size"],
        embed_dim=config["hidden_size"],
        depth=config["num_hidden_layers"],
        num_heads=config["num_attention_heads"],
        mlp_ratio=config["mlp_ratio"],
        act_layer=_Gelu,
        num_classes=0,
    )
    grid = side // config["patch_size"]
    state = {
        "cls_token": weights["embeddings.cls_token"],
        "pos_embed": resample_abs_pos_embed(
            weights["embeddings.position_embeddings"], [grid, grid], antialias=False
        ),
    }
    for kind in ("weight", "bias"):
        state[f"patch_embed.proj.{kind}"] = weights[
            f"embeddings.patch_embeddings.projection.{kind}"
        ]
        state[f"norm.{kind}"] = weights[f"layernorm.{kind}"]
    for block in range(config["num_hidden_layers"]):
        ours, theirs = f"blocks.{block}", f"encoder.layer.{block}"
        for kind in ("weight", "bias"):
            attention = f"{theirs}.attention"
            state[f"{ours}.attn.qkv.{kind}"] = torch.cat(
                [weights[f"{attention}.attention.{p}.{kind}"] for p in ("query", "key", "value")]
            )
            state[f"{ours}.attn.proj.{kind}"] = weights[f"{attention}.output.dense.{kind}"]
            for layer in ("norm1", "norm2", "mlp.fc1", "mlp.fc2"):
                state[f"{ours}.{layer}.{kind}"] = weights[f"{theirs}.{layer}.{kind}"]
        # Each layer scale goes into the layer before it, and costs nothing there.
        for index, layer in {1: "attn.proj", 2: "mlp.fc2"}.items():
            scale = weights[f"{theirs}.layer_scale{index}.lambda1"]
            state[f"{ours}.{layer}.weight"] *= scale[:, None]
            state[f"{ours}.{layer}.bias"] *= scale
    model.load_state_dict(state)
    return model
