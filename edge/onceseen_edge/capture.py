"""Sending the trainer what this node does not know. A prediction never waits for any of it, and
what is not sent yet is in memory alone."""

import socket
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from queue import Empty, Full, Queue
from typing import NamedTuple

import numpy as np
from prometheus_client import Counter

from onceseen_protocol.boxes import Edges
from onceseen_protocol.errors import BadImageError, OnceseenError
from onceseen_protocol.images import Pixels, Preprocessing, fit_within
from onceseen_protocol.images.likeness import blocks_of, is_like_any
from onceseen_protocol.images.views import View, stitched
from onceseen_protocol.models.flaws import FlawPrediction
from onceseen_protocol.models.runtime import Prediction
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
_LONGEST_PAUSE_SECONDS = 30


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


class _Taken(NamedTuple):
    image: bytes
    at: float
    box: Edges | None


class Capture:
    """One thread sifts and shrinks, and another sends, so an absent broker holds up neither."""

    def __init__(self, unknowns: Unknowns, settings: Settings, outcomes: Counter) -> None:
        self._unknowns, self._settings, self._outcomes = unknowns, settings, outcomes
        self._lifetime = settings.unknowns_hours * 3600
        self._unsifted: Queue[_Seen] = Queue(_MOST_UNSIFTED)
        self._recent: deque[Pixels] = deque(maxlen=_FRAMES_COMPARED)
        self._allowance, self._allowed_at = float(settings.captures_per_minute), time.monotonic()
        self._unsent: deque[_Taken] = deque()
        self._changing = threading.Lock()
        self._sifted_all, self._stop = threading.Event(), threading.Event()
        self._problem: str | None = None

    def offer(
        self, image: bytes | Pixels, views: list[View], how: Preprocessing, prediction: Prediction
    ) -> None:
        for box in prediction.doubts(self._settings.doubt_below):
            if box:
                view = next(each for each in views if each.framing.owns(box)[0])
                pixels, edges = view.unpadded(box)
                self._hand_over(_Seen(pixels, pixels, how.uncropped, edges))
            elif isinstance(prediction, FlawPrediction):
                whole = stitched([each.pixels for each in views], [each.framing for each in views])
                self._hand_over(_Seen(image, whole, how, flaw=prediction.regions[0].box))
            else:
                self._hand_over(_Seen(image, views[0].pixels, how))

    def _hand_over(self, seen: _Seen) -> None:
        waiting = [each.image for each in (seen, *list(self._unsifted.queue))]
        if (
            sum(len(x) if isinstance(x, bytes) else x.nbytes for x in waiting)
            > _MOST_UNSIFTED_BYTES
        ):
            # What the encoder saw is poorer, and takes next to no room.
            seen = seen._replace(image=seen.pixels, preprocessing=seen.preprocessing.uncropped)
        try:
            self._unsifted.put_nowait(seen)
        except Full:
            self._outcomes.labels("over_rate").inc()

    @contextmanager
    def running(self) -> Iterator[None]:
        log.info("Sending what it does not know to %s", self._unknowns.name)
        threads = [threading.Thread(target=job, daemon=True) for job in (self._sift, self._send)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stop.set()
            for thread in threads:
                thread.join(timeout=1.5)

    def _sift(self) -> None:
        while not (self._stop.is_set() and self._unsifted.empty()):
            # A second decoding can fail too, for lack of memory.
            with suppress(Empty, BadImageError):
                self._consider(self._unsifted.get(timeout=_SECONDS_BETWEEN_LOOKS))
            with self._changing:
                while self._unsent and (
                    len(self._unsent) > self._settings.capture_buffer
                    or time.monotonic() - self._unsent[0].at > self._lifetime
                ):
                    self._unsent.popleft()
                    self._outcomes.labels("dropped").inc()
        self._sifted_all.set()

    def _consider(self, seen: _Seen) -> None:
        now, rate = time.monotonic(), self._settings.captures_per_minute
        self._allowance = min(self._allowance + (now - self._allowed_at) * rate / 60, rate)
        self._allowed_at = now
        if self._allowance < 1:
            self._outcomes.labels("over_rate").inc()
        elif is_like_any(blocks := seen.blocks(), list(self._recent), _ALIKE_WITHIN):
            self._outcomes.labels("similar").inc()
        else:
            self._allowance -= 1
            self._recent.append(blocks)
            image = snapshot(seen.image, seen.preprocessing)
            image = fit_within(image, self._settings.max_record_bytes)
            self._unsent.append(_Taken(image, now, seen.box))

    def _send(self) -> None:
        pause = 0.0
        while not self._sifted_all.wait(pause):
            try:
                with closing(self._unknowns.writer()) as writer:
                    while not self._sifted_all.wait(_SECONDS_BETWEEN_LOOKS):
                        self._flush(writer)
                        pause = 0
                    self._flush(writer)
            except (OnceseenError, OSError, sqlite3.Error) as error:
                if self._problem != (problem := str(error).rstrip(".")):
                    log.warning("Cannot send unknowns: %s. The newest wait in memory.", problem)
                self._problem, pause = problem, min(2 * pause + 1, _LONGEST_PAUSE_SECONDS)

    def _flush(self, writer: Writer) -> None:
        while taken := self._oldest():
            age = int(time.monotonic() - taken.at)
            writer.write([Sighting(taken.image, socket.gethostname(), age, taken.box).to_record()])
            self._outcomes.labels("sent").inc()
            self._problem = None
            with self._changing, suppress(ValueError):
                self._unsent.remove(taken)
        if isinstance(writer, FolderStream):
            writer.expire(self._lifetime, self._settings.max_sightings)

    def _oldest(self) -> _Taken | None:
        with self._changing:
            return self._unsent[0] if self._unsent else None
