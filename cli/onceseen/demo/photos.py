"""The photos that the demos start from, and views of them such as a moving camera would take."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from random import Random

from PIL import Image, ImageEnhance

from onceseen_protocol.errors import OnceseenError

_VIEW_SIDE = 320
# Their files are read directly, since their own loaders may turn to the network.
_FOLDERS = {"scikit-image": ("skimage", "data"), "scikit-learn": ("sklearn", "datasets/images")}


@dataclass(frozen=True)
class Photo:
    name: str
    package: str
    file: str
    credit: str
    # The middle of its subject, and half the side of a square around it, in pixels.
    centre: tuple[int, int]
    reach: int

    def open(self) -> Image.Image:
        module, folder = _FOLDERS[self.package]
        spec = find_spec(module)
        path = Path(spec.origin).parent / folder / self.file if spec and spec.origin else None
        if not (path and path.is_file()):
            raise OnceseenError(
                f"The demo needs a photo from {self.package}: pip install --upgrade {self.package}"
            )
        with Image.open(path) as image:
            return image.convert("RGB")

    def views(self, side: int = _VIEW_SIDE, sway: float = 1) -> Iterator[Image.Image]:
        """The same ones on every run. `sway` scales how far the camera and the light stray."""
        image, chance = self.open(), Random(f"{self.name} {sway}")

        def stray(most: float) -> float:
            return chance.uniform(-most, most) * sway

        while True:
            degrees = stray(20)
            turn = math.radians(abs(degrees))
            # The turned square must lie inside the photo, or it would have black corners.
            widening = math.cos(turn) + math.sin(turn)
            room = min(self.reach * (1 + stray(0.2)) * widening, min(image.size) / 2)
            x, y = (
                min(max(middle + self.reach * stray(0.25), room), length - room)
                for middle, length in zip(self.centre, image.size, strict=True)
            )
            cos, sin = (
                2 * room / widening / side * part(math.radians(degrees))
                for part in (math.cos, math.sin)
            )
            left, top = x - (cos - sin) * side / 2, y - (sin + cos) * side / 2
            terms = cos, -sin, left, sin, cos, top
            view = image.transform(
                (side, side), Image.Transform.AFFINE, terms, Image.Resampling.BICUBIC
            )
            yield ImageEnhance.Brightness(view).enhance(1 + stray(0.25))


_SKIMAGE, _SKLEARN = _FOLDERS
_FLICKR = "danielbuechele on Flickr, CC BY 2.0"
CAT = Photo("Cat", _SKIMAGE, "chelsea.png", "Stefan van der Walt, CC0", (235, 150), 125)
CUP = Photo("Cup", _SKIMAGE, "coffee.png", "Rachel Michetti, CC0", (280, 200), 190)
COINS = Photo(
    "Coins", _SKIMAGE, "coins.png", "Brooklyn Museum, no known restrictions", (192, 155), 100
)
ROCKET = Photo("Rocket", _SKIMAGE, "rocket.jpg", "SpaceX, public domain", (322, 260), 150)
GRAVEL = Photo("Gravel", _SKIMAGE, "gravel.png", "CC0Textures, CC0", (256, 256), 150)
BRICKS = Photo("Bricks", _SKIMAGE, "brick.png", "CC0Textures, CC0", (256, 256), 150)
FLOWER = Photo("Flower", _SKLEARN, "flower.jpg", _FLICKR, (315, 213), 160)
PAGODA = Photo("Pagoda", _SKLEARN, "china.jpg", _FLICKR, (200, 200), 160)
