"""A look at a stream's first images, before a home knows at which size to keep them."""

import time
from collections.abc import Sequence

import numpy as np

from onceseen_protocol.errors import BadImageError, BadRecordError, StreamUnavailableError
from onceseen_protocol.images import PixelRange, opened
from onceseen_protocol.images.decoding import upright_size
from onceseen_protocol.images.likeness import is_grey
from onceseen_protocol.records import LabelledImage, parse_record
from onceseen_protocol.streams.interface import Delivery, Reader, RecordsLostError
from onceseen_trainer.home.home import Home
from onceseen_trainer.learners.contract import Glimpse

_RECORDS = 32
_IDLE_SECONDS = 0.2
# A large JPEG may be decoded this small. It still counts as a photo.
_SIDE_ENOUGH = 128


def preview(
    readers: Sequence[Reader], waiting: Home | None, pixel_range: PixelRange | None
) -> list[Glimpse]:
    """Takes nothing from the streams. Empty if they hold no image and no home is waiting."""
    sought: list[Reader] = []
    while readers:
        deliveries, outage = [], None
        for reader in readers:
            try:
                if reader.refresh() or reader not in sought:
                    reader.seek({})
                    sought.append(reader)
                deliveries += reader.read(_RECORDS)
            except RecordsLostError:
                # The collector will meet it too, and report it.
                continue
            except StreamUnavailableError as error:
                if not waiting:
                    raise
                outage = error
        if waiting and outage:
            waiting.faults.report("stream", f"{outage} The trainer keeps trying.")
        elif waiting:
            waiting.faults.clear("stream")
            waiting.note_success()
        if glimpses := [glimpse for each in deliveries if (glimpse := _glimpse(each, pixel_range))]:
            return glimpses
        if not deliveries:
            if not waiting and all(reader.caught_up() for reader in readers):
                break
            time.sleep(_IDLE_SECONDS)
    return []


def _glimpse(delivery: Delivery, pixel_range: PixelRange | None) -> Glimpse | None:
    try:
        content = parse_record(delivery.record)
        if not isinstance(content, LabelledImage):
            return None
        with opened(content.data, _SIDE_ENOUGH, pixel_range) as image:
            grey = is_grey(np.asarray(image.resize((32, 32))))
        return Glimpse(max(image.size), grey, upright_size(content.data))
    except (BadRecordError, BadImageError):
        return None
