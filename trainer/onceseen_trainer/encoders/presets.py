"""Which encoder is run, and how it is pooled. docs/explanation/benchmarks.md has the figures."""

from typing import Literal, NamedTuple

Preset = Literal["fast", "standard", "best", "balanced", "accurate", "centred"]
# A preset, or a grid of patches: for a method that looks at each, for objects, or for flaws.
View = Preset | Literal["patches", "scene", "small scene", "tile"]
PATCHES = 256


class Shape(NamedTuple):
    # A scene's height is three quarters of this.
    side: int
    pooling: Literal["attention", "means", "spreads", "centre", "none", "scene", "tile"]


DEFAULT: Preset = "standard"
# The default of the first release. An encoder's name and identity leave it unsaid.
PLAIN: Preset = "balanced"
# What any encoder and any method can be given, since it may mean that nothing was chosen.
UNCHOSEN = DEFAULT, PLAIN
# The preset `best` stands for the second, which has a pooling of its own.
DINOV2, SIGLIP = "facebook/dinov2-small", "google/siglip-base-patch16-224"
SHAPES: dict[View, Shape] = {
    "fast": Shape(154, "spreads"),
    "standard": Shape(224, "attention"),
    "balanced": Shape(224, "means"),
    "accurate": Shape(308, "spreads"),
    "centred": Shape(224, "centre"),
    "patches": Shape(224, "none"),
    "scene": Shape(616, "scene"),
    "small scene": Shape(448, "scene"),
    "tile": Shape(224, "tile"),
}
# A scene's grid has a patch for each square of this side. Its values are principal components, its
# likeness at each of some depths to every patch within reach, and one token.
PATCH_SIDE, DEPTHS, REACH = 14, 4, 2
LIKENESSES = DEPTHS * (2 * REACH + 1) ** 2
