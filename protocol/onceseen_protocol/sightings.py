"""What a node did not know, on its way to the trainer."""

import hashlib
from dataclasses import dataclass

from PIL import Image

from onceseen_protocol.boxes import Box, Edges, box_hash, boxes_as_json, parse_boxes
from onceseen_protocol.errors import BadRecordError
from onceseen_protocol.images import Pixels, Preprocessing
from onceseen_protocol.images.encoding import as_jpeg
from onceseen_protocol.images.views import opened_for
from onceseen_protocol.records import Record
from onceseen_protocol.text import MAX_NAME_LENGTH

SCHEMA_VERSION = 1
MAX_SIGHTING_BYTES = 2_000_000
# A person must recognise it, however small the encoder's input is.
_LEAST_SIDE = 256
_MOST_SIDE = 1024
_FINER = 2


@dataclass(frozen=True)
class Sighting:
    # Cut to the home's `crop` already.
    image: bytes
    source: str
    # When it was sent. A node's clock may be wrong, and a duration is not.
    age_seconds: int = 0
    # For an object, where it is. A model makes little of one that is cut out of its scene.
    box: Edges | None = None

    @property
    def digest(self) -> bytes:
        of_file = hashlib.sha256(self.image).digest()
        return box_hash(of_file, self.box) if self.box else of_file

    def to_record(self) -> Record:
        fields = {"type": "sighting", "schema_version": SCHEMA_VERSION, "source": self.source}
        fields["age_seconds"] = self.age_seconds
        if self.box:
            fields["boxes"] = boxes_as_json([Box("unknown", self.box)])
        headers = tuple((k, str(value).encode(errors="replace")) for k, value in fields.items())
        return Record(self.image, headers)

    @classmethod
    def parse(cls, record: Record) -> "Sighting":
        if record.header("type") != "sighting":
            raise BadRecordError("it lacks the header type=sighting")
        if record.header("schema_version") not in (None, str(SCHEMA_VERSION)):
            raise BadRecordError("it has a newer schema version; upgrade the trainer")
        if len(record.value) > MAX_SIGHTING_BYTES:
            raise BadRecordError(f"it is larger than {MAX_SIGHTING_BYTES // 10**6} MB")
        age = record.header("age_seconds") or "0"
        if not (age.isdecimal() and len(age) < 12):
            raise BadRecordError("its age_seconds is not a whole number")
        boxes, _ = parse_boxes(record.header("boxes") or "[]")
        source = (record.header("source") or "")[:MAX_NAME_LENGTH]
        return cls(record.value, source, int(age), boxes[0].edges if boxes else None)


def snapshot(image: bytes | Pixels, preprocessing: Preprocessing) -> bytes:
    """A JPEG of only the part that the model looks at, with none of the file's metadata."""
    with opened_for(image, preprocessing) as whole:
        return as_jpeg(_part(whole, preprocessing))


def _part(whole: Image.Image, preprocessing: Preprocessing) -> Image.Image:
    left, top, right, bottom = preprocessing.box
    box = left * whole.width, top * whole.height, right * whole.width, bottom * whole.height
    sides = box[2] - box[0], box[3] - box[1]
    wanted = max(2 * preprocessing.width, 2 * preprocessing.height, _LEAST_SIDE)
    scale = min(1, wanted / min(sides), _MOST_SIDE / max(sides))
    if preprocessing.fit == "tile":
        # A hairline needs all that the tiles hold, however long the part is.
        scale = min(1, _FINER * preprocessing.tiles * preprocessing.width / min(sides))
    width, height = (max(round(side * scale), 1) for side in sides)
    return whole.resize((width, height), Image.Resampling.BICUBIC, box, reducing_gap=64)
