"""How each preset runs a DINOv2 encoder. docs/benchmarks.md has what else was tried."""

from typing import NamedTuple

from onceseen_protocol.settings import Preset


class Shape(NamedTuple):
    side: int
    # Whether the embedding has the patches' standard deviations beside their means.
    with_spread: bool


DEFAULT: Preset = "balanced"
SHAPES: dict[Preset, Shape] = {
    "fast": Shape(154, with_spread=True),
    "balanced": Shape(224, with_spread=False),
    "accurate": Shape(308, with_spread=True),
}
