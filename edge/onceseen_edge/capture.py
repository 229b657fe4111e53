"""Sending the trainer what this node does not know. A prediction never waits for any of it, and
what is not sent yet is in memory alone."""

import socket
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, Full, Queue
from typing import NamedTuple

import numpy as np
from prometheus_client import Counter

from onceseen_edge.outbox import Allowance, Outbox
from onceseen_protocol.boxes import Edges
from onceseen_protocol.errors import BadImageError
from onceseen_protocol.images import Pixels, Preprocessing, fit_within
from onceseen_protocol.images.likeness import blocks_of, is_like_any
from onceseen_protocol.images.views import View, stitched
from onceseen_protocol.models.flaws import FlawPrediction
from onceseen_protocol.models.runtime import Prediction
from onceseen_protocol.parallel import in_background
from onceseen_protocol.progress import log
from onceseen_protocol.settings import Settings
from onceseen_protocol.sightings import Sighting, snapshot
from onceseen_protocol.streams.folder import FolderStream
from onceseen_protocol.streams.interface import Writer
from onceseen_protocol.streams.unknowns import Unknowns

_ALIKE_WITHIN = 16
_FRAMES_COMPARED = 100
# These are whole files.
_MOST_UNSIFTED = 8
_MOST_UNSIFTED_BYTES = 16_000_000
_SECONDS_BETWEEN_LOOKS = 0.2


class _Seen(NamedTuple):
    image: bytes | Pixels
    pixels: Pixels
    preprocessing: Preprocessing
    box: Edges | None = None
    # Where its worst flaw is. A hairline is too fine to tell two parts apart by their blocks.
    flaw: Edges = (0, 0, 0, 0)

    def blocks(self) -> Pixels:
        """Of the object alone, if it is one."""
        blocks = blocks_of(self.pixels, self.box or (0, 0, 1, 1))
        return np.append(blocks, np.multiply(self.flaw, 255).astype(np.uint8))


class Capture:
    """One thread sifts and shrinks, and another sends, so an absent broker holds up neither."""

    def __init__(self, unknowns: Unknowns, settings: Settings, outcomes: Counter) -> None:
        self._unknowns, self._settings, self._outcomes = unknowns, settings, outcomes
        self._lifetime = settings.unknowns_hours * 3600
        self._unsifted: Queue[tuple[_Seen, str | None]] = Queue(_MOST_UNSIFTED)
        self._recent: deque[Pixels] = deque(maxlen=_FRAMES_COMPARED)
        self._allowance = Allowance(settings.captures_per_minute)
        limits = settings.capture_buffer, self._lifetime
        self._outbox = Outbox("unknowns", unknowns.writer, outcomes, *limits, self._expire)

    def offer(
        self,
        image: bytes | Pixels,
        views: list[View],
        how: Preprocessing,
        prediction: Prediction,
        model: str | None,
    ) -> None:
        for box in prediction.doubts(self._settings.doubt_below):
            if box:
                view = next(each for each in views if each.framing.owns(box)[0])
                pixels, edges = view.unpadded(box)
                self._hand_over(_Seen(pixels, pixels, how.uncropped, edges), model)
            elif isinstance(prediction, FlawPrediction):
                whole = stitched([each.pixels for each in views], [each.framing for each in views])
                self._hand_over(_Seen(image, whole, how, flaw=prediction.regions[0].box), model)
            else:
                self._hand_over(_Seen(image, views[0].pixels, how), model)

    def _hand_over(self, seen: _Seen, model: str | None) -> None:
        waiting = [seen.image, *(each.image for each, _ in list(self._unsifted.queue))]
        if (
            sum(len(x) if isinstance(x, bytes) else x.nbytes for x in waiting)
            > _MOST_UNSIFTED_BYTES
        ):
            # What the encoder saw is poorer, and takes next to no room.
            seen = seen._replace(image=seen.pixels, preprocessing=seen.preprocessing.uncropped)
        try:
            self._unsifted.put_nowait((seen, model))
        except Full:
            self._outcomes.labels("over_rate").inc()

    @contextmanager
    def running(self) -> Iterator[None]:
        log.info("Sending what it does not know to %s", self._unknowns.name)
        with self._outbox.running(), in_background(self._sift, patience=1.5):
            yield

    def _sift(self, stop: threading.Event) -> None:
        while not (stop.is_set() and self._unsifted.empty()):
            # A second decoding can fail too, for lack of memory.
            with suppress(Empty, BadImageError):
                self._consider(*self._unsifted.get(timeout=_SECONDS_BETWEEN_LOOKS))
            self._outbox.expire()

    def _consider(self, seen: _Seen, model: str | None) -> None:
        if not self._allowance.has_room():
            self._outcomes.labels("over_rate").inc()
        elif is_like_any(blocks := seen.blocks(), list(self._recent), _ALIKE_WITHIN):
            self._outcomes.labels("similar").inc()
        else:
            self._allowance.spend()
            self._recent.append(blocks)
            image, box = snapshot(seen.image, seen.preprocessing), seen.box
            image, host = fit_within(image, self._settings.max_record_bytes), socket.gethostname()
            self._outbox.put(
                lambda age: Sighting(image, host, age, box).to_record().with_header("model", model)
            )

    def _expire(self, writer: Writer) -> None:
        if isinstance(writer, FolderStream):
            writer.expire(self._lifetime, self._settings.max_sightings)
