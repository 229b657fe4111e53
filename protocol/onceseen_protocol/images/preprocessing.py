"""How an image becomes an encoder's input."""

import math
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

Pixels = NDArray[np.uint8]

MAX_TILES = 4


def _check_crop(crop: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    left, top, right, bottom = crop
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise ValueError("give left, top, right, bottom as fractions, such as 0.25,0,0.75,1")
    return crop


Crop = Annotated[tuple[float, float, float, float], AfterValidator(_check_crop)]


def _check_range(ends: tuple[float, float]) -> tuple[float, float]:
    if not -math.inf < ends[0] < ends[1] < math.inf:
        raise ValueError("give the values for black and for white, such as 0,4095 for 12 bits")
    return ends


PixelRange = Annotated[tuple[float, float], AfterValidator(_check_range)]


class Preprocessing(BaseModel):
    """For a home, only the size ever changes, and only with its encoder."""

    model_config = ConfigDict(frozen=True)

    schema_version: Literal[1] = 1
    width: int = Field(gt=0, le=4096)
    height: int = Field(gt=0, le=4096)
    # To pad is to keep the aspect ratio, and to fill up the right or the bottom with grey.
    # To tile is to keep it too, and to take as many inputs as cover the picture.
    fit: Literal["stretch", "pad", "tile"] = "stretch"
    # The tiles along a picture's shorter side. A padded picture has as many along the other.
    tiles: int = Field(default=1, ge=1, le=MAX_TILES)
    crop: Crop | None = None
    # The values that mean black and white, in an image of more than 8 bits.
    pixel_range: PixelRange | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, 3

    @property
    def box(self) -> tuple[float, float, float, float]:
        return self.crop or (0, 0, 1, 1)

    @property
    def uncropped(self) -> "Preprocessing":
        """For an image that is the region alone."""
        tiles = self.tiles if self.fit == "tile" else 1
        return self.model_copy(update={"crop": None, "tiles": tiles})

    @property
    def draft_side(self) -> int:
        """A JPEG may be decoded at a reduced size that leaves the box twice the input's pixels."""
        left, top, right, bottom = self.box
        side = max(self.width / (right - left), self.height / (bottom - top))
        return math.ceil(2 * self.tiles * side)
