"""Writing a model's answers side by side in one picture."""

import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.files import write_atomically

_GAP, _CAPTION_HEIGHT, _FONT_SIZE = 8, 44, 22


def check_place(out: Path) -> None:
    """Before the work, so that a slip costs no time."""
    if out.is_dir() or out.suffix.lower() not in (".jpg", ".jpeg"):
        raise OnceseenError(f"Cannot write a JPEG to {out}. Give --out a name such as demo.jpg.")
    if not out.absolute().parent.is_dir():
        raise OnceseenError(f"There is no folder {out.parent} to write {out.name} into.")


def write_side_by_side(panels: Sequence[tuple[Image.Image, str]], out: Path) -> None:
    """Each picture comes with its caption."""
    width = sum(image.width + _GAP for image, _ in panels) - _GAP
    height = max(image.height for image, _ in panels)
    sheet = Image.new("RGB", (width, height + _CAPTION_HEIGHT), "white")
    pen, font, left = ImageDraw.Draw(sheet), ImageFont.load_default(_FONT_SIZE), 0
    for image, caption in panels:
        sheet.paste(image, (left, 0))
        middle = left + image.width / 2, height + _CAPTION_HEIGHT / 2
        pen.text(middle, caption, "black", font, anchor="mm")
        left += image.width + _GAP
    sheet.save(file := io.BytesIO(), "JPEG", quality=80, optimize=True)
    write_atomically(out, [file.getvalue()])
