"""What a layout says of each file."""

from dataclasses import dataclass
from typing import Literal

from onceseen_protocol.boxes import Box
from onceseen_protocol.records import Split

Part = Literal["training", "validation", "test"]


@dataclass(frozen=True, slots=True)
class Photo:
    """An image or a video, with a label or else boxes. With neither, it shows only background.
    A flawed part may have both."""

    path: str
    part: Part | None = None
    label: str | None = None
    boxes: tuple[Box, ...] = ()
    # The width and height that its boxes were drawn at, if the labels say.
    size: tuple[float, float] | None = None
    # For flaws, the folder of its product, where a data set has such folders.
    product: str = ""


@dataclass(frozen=True, slots=True)
class Example:
    """One image of one class: a photo, a box in a photo, or a frame of a video. With no label, it
    is a scene: a whole photo with its boxes."""

    photo: Photo
    label: str
    split: Split
    box: int | None = None
    frame: int | None = None

    @property
    def labels(self) -> list[str]:
        """One for each thing that it shows."""
        return [self.label] if self.label else [box.label for box in self.photo.boxes]
