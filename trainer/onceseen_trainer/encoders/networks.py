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
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize

from onceseen_trainer.encoders.presets import SHAPES, View
from onceseen_trainer.encoders.scene_grid import SceneGrid
from onceseen_trainer.encoders.transformers_format import dinov2, siglip

# The standard deviation of the weight for the middle, as a share of the picture's side.
_CENTRE_WIDTH = 3 / 16
_TEXTURE_WEIGHT = 0.7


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
        self.features, self.gives_patches = features, isinstance(features, SceneGrid | TileGrid)
        self.height, self.width = size
        self.mean = nn.Buffer(torch.tensor(mean).view(1, 3, 1, 1) * 255)
        self.std = nn.Buffer(torch.tensor(std).view(1, 3, 1, 1) * 255)

    def forward(self, pixels: Tensor) -> Tensor:
        images = (pixels.float().permute(0, 3, 1, 2) - self.mean) / self.std
        features: Tensor = self.features(images)
        # One patch must not change the scale of another.
        return features if self.gives_patches else normalize(features, dim=1)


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


class AttendedTokens(nn.Module):
    """Patches count by the attention that they get and by how near the middle they are, so that the
    background says little. An even mean beside those keeps whatever fills the whole picture."""

    def __init__(self, transformer: VisionTransformer) -> None:
        super().__init__()
        self.transformer: Any = transformer
        side = self.transformer.patch_embed.grid_size[0]
        along = torch.exp(-(((torch.arange(side) + 0.5) / side - 0.5) ** 2) / 2 / _CENTRE_WIDTH**2)
        self.centre = nn.Buffer(torch.outer(along, along).flatten())

    def forward(self, images: Tensor) -> Tensor:
        network, depths = self.transformer, []
        tokens = network._pos_embed(network.patch_embed(images))
        for number, block in enumerate(network.blocks, 1):
            tokens = block(before := tokens)
            if number % (len(network.blocks) // 4) == 0:
                depths.append(network.norm(tokens))
        queries, keys, _ = block.attn.qkv(block.norm1(before)).chunk(3, dim=2)
        logits = torch.unflatten(queries[:, :1] * keys, 2, (block.attn.num_heads, -1)).sum(3)
        attention = (logits * block.attn.scale).softmax(1).mean(2)[:, 1:]
        # The root keeps a few patches from taking it all.
        weights = (attention.sqrt() * self.centre)[:, None]
        first, second, third, last = (normalize((weights @ d[:, 1:])[:, 0]) for d in depths)
        even = torch.stack([normalize(depth[:, 1:].mean(1)) for depth in depths]).sum(0)
        parts = depths[-1][:, 0], first, second, third + last, even
        return torch.cat([normalize(part) for part in parts], dim=1)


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


class TileGrid(nn.Module):
    """Each patch as a direction. Halfway up it shows texture, and three quarters up it is less
    moved by pose and light. The rest need not be run."""

    def __init__(self, transformer: VisionTransformer) -> None:
        super().__init__()
        self._halfway = len(transformer.blocks) // 2
        transformer.blocks = transformer.blocks[: len(transformer.blocks) * 3 // 4]
        self.transformer: Any = transformer

    def forward(self, images: Tensor) -> Tensor:
        network = self.transformer
        early = network.blocks[: self._halfway](network._pos_embed(network.patch_embed(images)))
        late = network.blocks[self._halfway :](early)
        early, late = (normalize(network.norm(each)[:, 1:], dim=2) for each in (early, late))
        return normalize(_TEXTURE_WEIGHT * early + late, dim=2).flatten(1)


def load_pretrained(folder: Path, view: View) -> PixelEncoder:
    config = json.loads((folder / "config.json").read_bytes())
    if config.get("model_type") == "dinov2":
        side, pooling = SHAPES[view]
        size = side * 3 // 4 if pooling == "scene" else side, side
        transformer = dinov2(config, load_file(folder / "model.safetensors"), size)
        features: nn.Module
        if pooling == "attention":
            features = AttendedTokens(transformer)
        elif pooling == "scene":
            features = SceneGrid(transformer)
        elif pooling == "tile":
            features = TileGrid(transformer)
        elif pooling == "none":
            features = PatchGrid(transformer)
        else:
            features = TokensAtFourDepths(transformer, pooling)
        return PixelEncoder(features, size, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD).eval()
    if config.get("model_type") == "siglip":
        transformer = siglip(config, load_file(folder / "model.safetensors"))
        patches: Any = transformer.patch_embed
        return PixelEncoder(transformer, patches.img_size, [0.5] * 3, [0.5] * 3).eval()
    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
    data = resolve_model_data_config(model)
    return PixelEncoder(model, data["input_size"][1:], data["mean"], data["std"]).eval()
