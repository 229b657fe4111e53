"""Boxes around objects, and the header that carries them."""

import json
import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, Field, StrictFloat, TypeAdapter, ValidationError

from onceseen_protocol.errors import BadRecordError, first_problem
from onceseen_protocol.text import clean_name

Task = Literal["classes", "objects", "flaws"]
# For flaws, the usual label of good parts.
GOOD = "good"
# Left, top, right and bottom, as fractions of the upright image.
Edges = tuple[float, float, float, float]

# In one photo, whether taught or found.
MAX_BOXES = 300
DECIMALS = 4
# A box may reach past its image. One that goes further than this was given in pixels.
_FURTHEST = 2
# A box's hash is so much of its file's, and then its edges. So a box counts once, a photo may come
# again with other boxes, and the file alone finds all that it has taught.
FILE_BYTES = 24
_EDGES = struct.Struct(">4H")


@dataclass(frozen=True, slots=True)
class Box:
    label: str
    edges: Edges


class _Entry(BaseModel):
    label: str | int
    box: Annotated[list[StrictFloat], Field(min_length=4, max_length=4)]


_ENTRIES = TypeAdapter(list[_Entry])


def inside_image(edges: Sequence[float], decimals: int = DECIMALS) -> Edges:
    """Of a box that reaches past the image, the part inside is kept."""
    if not (all(map(math.isfinite, edges)) and edges[0] < edges[2] and edges[1] < edges[3]):
        raise BadRecordError("a box with no area")
    left, top, right, bottom = (round(min(max(edge, 0.0), 1.0), decimals) for edge in edges)
    if left == right or top == bottom:
        is_outside = min(edges[2:]) <= 0 or max(edges[:2]) >= 1
        raise BadRecordError("a box outside its image" if is_outside else "a box with no area")
    return left, top, right, bottom


def check_count(boxes: int) -> None:
    if boxes > MAX_BOXES:
        raise BadRecordError(
            f"it has {boxes:,} boxes, and a photo may have {MAX_BOXES}. Cut it into smaller ones"
        )


def parse_boxes(text: str) -> tuple[tuple[Box, ...], tuple[str, ...]]:
    """Those that can be used, and what is wrong with each of the others."""
    try:
        entries = _ENTRIES.validate_json(text.removeprefix("\ufeff"))
    except ValidationError as error:
        raise BadRecordError(
            f"the boxes are malformed ({first_problem(error)}). Give a JSON list such as "
            '[{"label": "Kiwi", "box": [0.1, 0.2, 0.4, 0.6]}]'
        ) from None
    check_count(len(entries))
    if entries and all(max(entry.box) > _FURTHEST for entry in entries):
        raise BadRecordError("the boxes seem to be in pixels. Give fractions of the image, 0 to 1")
    boxes, skipped = [], []
    for number, entry in enumerate(entries, 1):
        try:
            boxes.append(Box(clean_name(str(entry.label)), inside_image(entry.box)))
        except BadRecordError as error:
            skipped.append(f"box {number}: {error}")
    return tuple(dict.fromkeys(boxes)), tuple(skipped)


def boxes_as_json(boxes: Iterable[Box]) -> str:
    entries = [{"label": b.label, "box": [round(e, DECIMALS) for e in b.edges]} for b in boxes]
    return json.dumps(entries, ensure_ascii=False, separators=(",", ":"))


def box_hash(of_file: bytes, edges: Edges) -> bytes:
    return of_file[:FILE_BYTES] + _EDGES.pack(*(round(edge * 10**DECIMALS) for edge in edges))


def edges_in(digest: bytes) -> Edges:
    left, top, right, bottom = (n / 10**DECIMALS for n in _EDGES.unpack(digest[FILE_BYTES:]))
    return left, top, right, bottom


def overlaps(some: ArrayLike, others: ArrayLike) -> NDArray[np.float64]:
    """Each pair's intersection over its union."""
    own, other = np.reshape(some, (-1, 1, 4)), np.reshape(others, (1, -1, 4))
    sides = np.minimum(own[..., 2:], other[..., 2:]) - np.maximum(own[..., :2], other[..., :2])
    shared = sides.clip(min=0).prod(axis=2)
    areas = sum((each[..., 2:] - each[..., :2]).prod(axis=2) for each in (own, other))
    return np.asarray(shared / (areas - shared).clip(min=1e-12), np.float64)
