"""Reading streams into the spool until a batch closes."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from onceseen_protocol.database import transaction
from onceseen_protocol.errors import BadImageError, BadRecordError, StreamUnavailableError
from onceseen_protocol.images import Pixels, Preprocessing, decode
from onceseen_protocol.parallel import map_in_threads
from onceseen_protocol.progress import log
from onceseen_protocol.records import LabelledImage, Seal, Split, parse_record
from onceseen_protocol.settings import Settings
from onceseen_protocol.streams.interface import Delivery, Reader
from onceseen_trainer.home.home import AWAITING_SECOND_CLASS, Home
from onceseen_trainer.intake.batches import UNNAMED, OpenBatches
from onceseen_trainer.intake.spool import ClosedBatch, Spool

Outcome = Literal["accepted", "duplicate", "conflict", "unreadable"]

_RECORDS_PER_READ = 64
_IDLE_SECONDS = 0.1
_SKIPS_REMEMBERED = 100


@dataclass(frozen=True)
class _Decoded:
    digest: bytes
    label: str
    split: Split
    pixels: Pixels


class Collector:
    def __init__(
        self,
        home: Home,
        readers: Sequence[Reader],
        settings: Settings,
        preprocessing: Preprocessing,
    ) -> None:
        self._home = home
        self._threads = settings.threads
        self._preprocessing = preprocessing
        self._spool = Spool(home, preprocessing)
        self._streams = [(reader, OpenBatches(home, reader.id, settings)) for reader in readers]
        self._unavailable: set[str] = set()
        self._said_why = False
        for reader in readers:
            reader.seek(home.positions().get(reader.id, {}))
            self._acknowledge(reader)

    def next_batch(self, drain: bool, classes_needed: int) -> ClosedBatch | None:
        """Waits for a batch. When draining, gives None once the streams have no more."""
        while (batch := self._spool.next_closed(classes_needed)) is None:
            if classes_needed and not self._said_why and self._home.awaits_second_class():
                log.info("%s", AWAITING_SECOND_CLASS)
                self._said_why = True
            if any([self._poll(reader, batches, drain) for reader, batches in self._streams]):  # noqa: C419
                continue
            if drain and all(reader.caught_up() for reader, _ in self._streams):
                with transaction(self._home.database):
                    for _, batches in self._streams:
                        for unfinished in batches.all():
                            batches.close(unfinished)
                return self._spool.next_closed(classes_needed)
            time.sleep(_IDLE_SECONDS)
        return batch

    def _poll(self, reader: Reader, batches: OpenBatches, drain: bool) -> bool:
        try:
            if deliveries := reader.read(_RECORDS_PER_READ):
                self._take(reader, batches, deliveries)
                self._unavailable.discard(reader.id)
                return True
            if not drain and (silent := batches.silent()) and reader.caught_up():
                with transaction(self._home.database):
                    for batch in silent:
                        batches.close(batch)
        except StreamUnavailableError as error:
            if drain:
                raise
            if reader.id not in self._unavailable:
                log.warning("%s The trainer keeps trying.", error)
                self._unavailable.add(reader.id)
        return False

    def _take(self, reader: Reader, batches: OpenBatches, deliveries: list[Delivery]) -> None:
        contents = map_in_threads(self._open, deliveries, self._threads)
        with transaction(self._home.database):
            for delivery, content in zip(deliveries, contents, strict=True):
                batches.advance_to(delivery)
                if isinstance(content, Seal):
                    batch = batches.seal(content, delivery)
                else:
                    batch = batches.receive(_header_batch(delivery), delivery)
                    outcome, reason = self._admit(batch, content)
                    self._count(outcome)
                    if reason:
                        self._report(reader, delivery, reason)
                batches.close_if_complete(batch)
            self._spool.sync()
        self._acknowledge(reader)

    def _open(self, delivery: Delivery) -> _Decoded | Seal | str:
        """Gives the reason, as text, for a record that cannot be used."""
        try:
            content = parse_record(delivery.record)
            if isinstance(content, LabelledImage):
                pixels = decode(content.data, self._preprocessing)
                digest = hashlib.sha256(content.data).digest()
                return _Decoded(digest, content.label, content.split, pixels)
        except (BadRecordError, BadImageError) as error:
            return str(error)
        return content

    def _admit(self, batch: int, image: _Decoded | str) -> tuple[Outcome, str | None]:
        if isinstance(image, str):
            return "unreadable", image
        known = self._spool.find(image.digest)
        if known is None:
            self._spool.add(batch, image.digest, image.label, image.split, image.pixels)
            return "accepted", None
        label, split = known
        if label != image.label:
            return "conflict", (
                f"it is labelled '{image.label}', and the same image came before as '{label}'. "
                f"It stays '{label}'; if that is wrong, correct it and learn into a new --home"
            )
        if split != image.split:
            return "conflict", (
                f"the same image came before with split={split}, and one image cannot both teach "
                "and measure. Use separate photos for each"
            )
        return "duplicate", None

    def _count(self, outcome: Outcome) -> None:
        self._home.database.execute(
            "INSERT INTO outcomes VALUES (?, 1)"
            " ON CONFLICT (outcome) DO UPDATE SET records = records + 1",
            [outcome],
        )

    def _report(self, reader: Reader, delivery: Delivery, reason: str) -> None:
        position = f"{reader.name} partition {delivery.partition} offset {delivery.offset}"
        source = None
        with suppress(BadRecordError):
            source = (delivery.record.header("source") or "")[-200:] or None
        log.warning("Skipped %s%s: %s", position, f" ({source})" if source else "", reason)
        database = self._home.database
        row = database.execute(
            "INSERT INTO skipped VALUES (NULL, ?, ?, ?)",
            [position.encode(errors="replace").decode(), source, reason],
        )
        database.execute(
            "DELETE FROM skipped WHERE id <= ? - ?", [row.lastrowid, _SKIPS_REMEMBERED]
        )

    def _acknowledge(self, reader: Reader) -> None:
        if positions := self._home.positions().get(reader.id):
            reader.acknowledge(positions)


def _header_batch(delivery: Delivery) -> str:
    try:
        return delivery.record.batch_name() or UNNAMED
    except BadRecordError:
        return UNNAMED
