"""One stream for several models. Each reads all of it at its own pace, so none waits for another,
and passes over the records whose header `model` names another."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from onceseen_protocol.errors import BadRecordError
from onceseen_protocol.records import Record
from onceseen_protocol.settings import ONLY_MODEL
from onceseen_protocol.streams.folder import FolderStream
from onceseen_protocol.streams.interface import Delivery, Positions, Reader

# Takes the place of another model's record, so that the position moves on.
FOREIGN = Record(b"")


def model_of(record: Record) -> str:
    with suppress(BadRecordError):
        return (record.header("model") or "").strip() or ONLY_MODEL
    return "\N{REPLACEMENT CHARACTER}"


def for_model(delivery: Delivery, model: str | None) -> Delivery:
    return delivery if model_of(delivery.record) == model else replace(delivery, record=FOREIGN)


class Sharing:
    """`note` hears of each record before any model moves past it."""

    def __init__(
        self, models: Callable[[], Collection[str]], note: Callable[[Record], None] | None = None
    ) -> None:
        self.models, self.note = models, note
        # In a folder, how far each model has stored its records.
        self.stored: dict[str, int] = {}

    def reader_for(self, model: str | None, reader: Reader) -> Reader:
        return _SharedReader(self, model, reader)


class _SharedReader:
    def __init__(self, sharing: Sharing, model: str | None, reader: Reader) -> None:
        self._sharing, self._model, self._reader = sharing, model, reader
        self.id, self.name = reader.id, reader.name

    def refresh(self) -> bool:
        is_new, self.id = self._reader.refresh(), self._reader.id
        return is_new

    def seek(self, positions: Positions) -> Positions:
        """What was erased before a model began was not its own."""
        if isinstance(self._reader, FolderStream) and not positions:
            positions = {0: self._reader.held()[0].start}
        return self._reader.seek(positions)

    def read(self, limit: int) -> list[Delivery]:
        deliveries = self._reader.read(limit)
        if note := self._sharing.note:
            for each in deliveries:
                note(each.record)
        return [for_model(each, self._model) for each in deliveries]

    def caught_up(self) -> bool:
        return self._reader.caught_up()

    def acknowledge(self, positions: Positions) -> None:
        """A folder erases by this, so it hears only of what every model has stored."""
        if isinstance(self._reader, FolderStream) and self._model and positions:
            (stored := self._sharing.stored)[self._model] = positions[0]
            positions = {0: min(stored.get(model, 0) for model in self._sharing.models())}
        self._reader.acknowledge(positions)

    def close(self) -> None:
        self._reader.close()
