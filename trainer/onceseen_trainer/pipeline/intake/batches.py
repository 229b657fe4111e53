"""Where one batch ends. Every method here runs inside the collector's transaction."""

import time
from typing import NamedTuple

from onceseen_protocol.progress import log
from onceseen_protocol.records import Seal
from onceseen_protocol.streams.interface import Delivery
from onceseen_trainer.home.batches import UNNAMED, WaitingBatch
from onceseen_trainer.home.home import Home
from onceseen_trainer.pipeline.settings import TrainerSettings

# Enough for the release gate to judge.
_FEEDBACK_IMAGES = 50
# Each record and each poll goes through the open batches.
_MOST_CAMERAS = 1000


class Key(NamedTuple):
    """The records of one batch agree in all of these."""

    name: str
    author: str | None = None
    camera: str | None = None


class OpenBatches:
    """The open batches of one stream."""

    def __init__(self, home: Home, stream: str, settings: TrainerSettings) -> None:
        self._home, self._batches = home, home.batches
        self._stream, self._settings = stream, settings
        self._started = time.monotonic()
        self._last_heard: dict[int, float] = {}

    def advance_to(self, delivery: Delivery) -> None:
        """Gaps are measured in the records' own time, so a replay cuts where the live run did."""
        for batch in self._batches.open_in(self._stream):
            gap_seconds = (delivery.timestamp_ms - batch.timestamp_ms) / 1000
            if batch.partition == delivery.partition and gap_seconds > self._patience(batch):
                self.close(batch)
        self._home.streams.move(self._stream, {delivery.partition: delivery.offset + 1})

    def find(self, key: Key) -> WaitingBatch | None:
        own = self._batches.open_in(self._stream)
        return next((each for each in own if Key(each.name, each.author, each.camera) == key), None)

    def receive(self, key: Key, delivery: Delivery, seal: Seal | None = None) -> int:
        """Counts a record towards its batch's seal, readable or not, and returns the batch's id."""
        if not (batch := self.find(key)):
            others = [
                b for b in self._batches.open_in(self._stream) if bool(b.camera) == bool(key.camera)
            ]
            if len(others) >= (_MOST_CAMERAS if key.camera else self._settings.max_open_batches):
                self.close(min(others, key=lambda other: other.timestamp_ms))
            batch = self._batches.get(self._batches.add(self._stream, **key._asdict()))
        counts = {"expected": seal.count or 0} if seal else {"received": batch.received + 1}
        place = {"partition": delivery.partition, "timestamp_ms": delivery.timestamp_ms}
        self._batches.update(batch.id, **counts, **place)
        self._last_heard[batch.id] = time.monotonic()
        return batch.id

    def close_if_complete(self, number: int) -> None:
        batch = self._batches.get(number)
        if batch.name == UNNAMED or batch.camera:
            if batch.spooled >= (
                _FEEDBACK_IMAGES if batch.camera else self._settings.max_unnamed_images
            ):
                self._mark_closed(batch)
        elif batch.expected is not None and batch.received >= batch.expected:
            self._mark_closed(batch)
        elif batch.spooled >= self._settings.max_batch_images:
            self._mark_closed(batch)
            # The rest follows as a batch of the same name, and the seal still counts them all.
            carried = "received", "expected", "partition", "timestamp_ms", "author"
            self._batches.add(batch.stream, batch.name, **{n: getattr(batch, n) for n in carried})

    def close_all(self) -> None:
        for batch in self._batches.open_in(self._stream):
            self.close(batch)

    def silent(self) -> list[WaitingBatch]:
        now = time.monotonic()
        return [
            batch
            for batch in self._batches.open_in(self._stream)
            if now - self._last_heard.get(batch.id, self._started) > self._patience(batch)
        ]

    def close(self, batch: WaitingBatch) -> None:
        """Gives up waiting for more of the batch."""
        if batch.expected is not None:
            log.warning(
                "Batch %s closes with %d of the %d records that its seal counts.",
                *(batch.name, batch.received, batch.expected),
            )
        elif batch.name != UNNAMED and not batch.camera:
            log.warning("Batch %s closes without a seal.", batch.name)
        self._mark_closed(batch)

    def _mark_closed(self, batch: WaitingBatch) -> None:
        self._last_heard.pop(batch.id, None)
        self._batches.close(batch.id, self._home.streams.positions())

    def _patience(self, batch: WaitingBatch) -> float:
        if batch.camera:
            return self._settings.gather_seconds
        awaits_seal = batch.name != UNNAMED and batch.expected is None
        return self._settings.seal_timeout_seconds if awaits_seal else self._settings.quiet_seconds
