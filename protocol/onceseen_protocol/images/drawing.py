"""Drawing a model's answer on its picture."""

import colorsys
import zlib
from collections.abc import Iterable

from PIL import Image, ImageDraw, ImageFont

from onceseen_protocol.boxes import Edges

_LEAST_SIDE = 640
_UNKNOWN = 235, 235, 235
_BOLD = 255, 0, 90


def with_boxes(image: Image.Image, boxes: Iterable[tuple[str | None, str, Edges]]) -> Image.Image:
    """Each box comes with its class, which sets its colour, and its caption."""
    scale = max(_LEAST_SIDE / max(image.size), 1)
    image = image.resize((round(image.width * scale), round(image.height * scale)))
    pen, unit = ImageDraw.Draw(image), max(round(max(image.size) / 500), 1)
    font = ImageFont.load_default(max(6 * unit, 11))
    placed = [
        (_colour(label), caption, [e * side for e, side in zip(edges, image.size * 2, strict=True)])
        for label, caption, edges in boxes
    ]
    for colour, _, corners in placed:
        pen.rectangle(corners, outline=colour, width=unit + 1)
    # After all the boxes, so that no line crosses a caption, and the first one on top.
    for colour, caption, (left, top, *_) in (each for each in reversed(placed) if each[1]):
        *_, width, height = pen.textbbox((0, 0), caption, font)
        left, top = max(min(left, image.width - width - 4), 0), max(top - height - 2, 0)
        pen.rectangle((left, top, left + width + 4, top + height + 2), colour)
        pen.text((left + 2, top), caption, "black", font)
    return image


def with_bold_boxes(image: Image.Image, boxes: Iterable[Edges]) -> Image.Image:
    """They show even in a thumbnail, and lie outside what they mark."""
    pen, width = ImageDraw.Draw(image := image.copy()), max(max(image.size) // 150, 1)
    for edges in boxes:
        left, top, right, bottom = (e * side for e, side in zip(edges, image.size * 2, strict=True))
        corners = left - 2 * width, top - 2 * width, right + 2 * width, bottom + 2 * width
        pen.rectangle(corners, outline=_BOLD, width=width)
    return image


def _colour(label: str | None) -> tuple[int, ...]:
    if label is None:
        return _UNKNOWN
    hue = zlib.crc32(label.encode()) % 360 / 360
    return tuple(round(255 * share) for share in colorsys.hsv_to_rgb(hue, 0.6, 1))
