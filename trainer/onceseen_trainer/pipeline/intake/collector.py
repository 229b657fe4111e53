"""Reading streams into the spool until a batch closes."""

import time
from collections.abc import Sequence
from contextlib import closing, suppress

from onceseen_protocol.errors import BadRecordError, StreamUnavailableError
from onceseen_protocol.progress import log
from onceseen_protocol.records import Seal
from onceseen_protocol.streams.interface import Delivery, Reader, RecordsLostError
from onceseen_protocol.text import MAX_NAME_LENGTH
from onceseen_trainer.home.batches import FEEDBACK, UNNAMED
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.spool import ClosedBatch
from onceseen_trainer.home.state import Setup
from onceseen_trainer.pipeline.intake.admission import Admission
from onceseen_trainer.pipeline.intake.batches import Key, OpenBatches
from onceseen_trainer.pipeline.intake.decoding import Decoder
from onceseen_trainer.pipeline.intake.sharing import FOREIGN
from onceseen_trainer.pipeline.intake.turns import (
    AWAITING_SECOND_CLASS,
    awaits_second_class,
    next_closed,
)
from onceseen_trainer.pipeline.settings import TrainerSettings

_IDLE_SECONDS = 0.1
# Lessons grow old while no batch comes.
_LONGEST_WAIT_SECONDS = 60
_SPOOL_FULL = (
    "The spool has reached max_spool_bytes, so new images stay in their stream. "
    "Accept, retry or discard what 'onceseen status' lists, or raise the setting."
)


class Collector:
    def __init__(
        self,
        home: Home,
        readers: Sequence[Reader],
        settings: TrainerSettings,
        setup: Setup,
    ) -> None:
        self._home = home
        self._readers = readers
        self._settings = settings
        self.decode_for(setup)
        self._batches: dict[Reader, OpenBatches] = {}
        self._unavailable: set[Reader] = set(readers)
        self._said_why = False

    def decode_for(self, setup: Setup) -> None:
        self._preprocessing = setup.preprocessing
        self._decoder = Decoder(self._home, setup, self._settings)

    def next_batch(self, drain: bool, classes_needed: int) -> ClosedBatch | None:
        """Waits for a batch. Gives None if a command comes first, after a long wait or, when
        draining, once the streams have no more."""
        admission = Admission(self._home, self._settings.max_classes)
        shape, until = self._preprocessing.shape, time.monotonic() + _LONGEST_WAIT_SECONDS
        while (batch := next_closed(self._home, classes_needed, shape)) is None:
            if self._home.commands.pending() or (not drain and time.monotonic() > until):
                return None
            if classes_needed and not self._said_why and awaits_second_class(self._home):
                log.info("%s", AWAITING_SECOND_CLASS)
                self._said_why = True
            if not (is_full := self._home.spool.size() >= self._settings.max_spool_bytes):
                self._home.faults.clear("spool")
                if any([self._poll(reader, admission, drain) for reader in self._readers]):  # noqa: C419
                    continue
            if is_full or (drain and all(reader.caught_up() for reader in self._readers)):
                with self._home.transaction():
                    for batches in self._batches.values():
                        batches.close_all()
                if batch := next_closed(self._home, classes_needed, shape):
                    return batch
                if is_full:
                    self._home.faults.report("spool", _SPOOL_FULL)
                if drain:
                    return None
            self._home.faults.clear("storage", "damage")
            self._home.note_success()
            time.sleep(_IDLE_SECONDS)
        return batch

    def close_orphans(self) -> None:
        """A stream that is no longer read will never finish its batches."""
        read = {self._home.streams.last_at(reader.name) for reader in self._readers}
        read.update(reader.id for reader in self._readers)
        with self._home.transaction():
            for stream in {batch.stream for batch in self._home.batches.all()} - read:
                OpenBatches(self._home, stream, self._settings).close_all()

    def _poll(self, reader: Reader, admission: Admission, drain: bool) -> bool:
        """Says whether there may be more at once."""
        try:
            if reader.refresh() or reader not in self._batches:
                self._attach(reader)
            self._unavailable.discard(reader)
            if not self._unavailable:
                self._home.faults.clear("stream")
            batches = self._batches[reader]
            if deliveries := reader.read(self._decoder.records_at_once):
                self._take(reader, admission, deliveries)
                return True
            if not drain and (silent := batches.silent()) and reader.caught_up():
                with self._home.transaction():
                    for batch in silent:
                        batches.close(batch)
        except RecordsLostError as lost:
            with self._home.transaction():
                self._home.streams.note_gap("expired", str(lost))
                self._home.streams.move(reader.id, lost.positions)
            return True
        except StreamUnavailableError as error:
            if drain:
                raise
            self._unavailable.add(reader)
            self._home.faults.report("stream", f"{error} The trainer keeps trying.")
        return False

    def _attach(self, reader: Reader) -> None:
        streams = self._home.streams
        starts = reader.seek(streams.positions().get(reader.id, {}))
        batches = OpenBatches(self._home, reader.id, self._settings)
        with self._home.transaction():
            if (before := streams.last_at(reader.name)) != reader.id:
                streams.note_at(reader.name, reader.id)
            if before and before != reader.id:
                streams.note_gap(
                    "recreated",
                    f"{reader.name} was deleted and made anew; reading the new one from its start. "
                    "Send again any images that the old one still held.",
                )
                OpenBatches(self._home, before, self._settings).close_all()
            streams.move(reader.id, starts)
        self._batches[reader] = batches
        reader.acknowledge(starts)

    def _take(self, reader: Reader, admission: Admission, deliveries: list[Delivery]) -> None:
        batches = self._batches[reader]
        with closing(self._decoder.open(deliveries)) as contents, self._home.transaction():
            for delivery, content in zip(deliveries, contents, strict=True):
                batches.advance_to(delivery)
                if delivery.record is FOREIGN:
                    continue
                # Whoever can write to another stream could claim to be anyone.
                key = _key_of(delivery, reader.name == str(self._home.queue_folder))
                if isinstance(content, Seal):
                    key = Key(content.batch, key.author)
                    # A caller of the API repeats its seal to go on waiting.
                    if content.count is None and not batches.find(key):
                        continue
                    batch = batches.receive(key, delivery, content)
                else:
                    batch = batches.receive(key, delivery)
                    place = f"{reader.name} partition {delivery.partition} offset {delivery.offset}"
                    admission.admit(batch, content, place, _header_source(delivery))
                batches.close_if_complete(batch)
            self._home.spool.sync()
        reader.acknowledge(self._home.streams.positions()[reader.id])


def _key_of(delivery: Delivery, knows_authors: bool) -> Key:
    record, key = delivery.record, Key(UNNAMED)
    with suppress(BadRecordError):
        key = Key(record.batch_name() or UNNAMED)
        key = key._replace(author=record.header("author") if knows_authors else None)
        if camera := record.feedback_camera():
            return Key(FEEDBACK, key.author, camera)
    return key


def _header_source(delivery: Delivery) -> str | None:
    try:
        return (delivery.record.header("source") or "")[-MAX_NAME_LENGTH:] or None
    except BadRecordError:
        return None
