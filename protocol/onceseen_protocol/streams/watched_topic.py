"""A topic as a trainer reads it for months: it goes away, comes back, grows or is made anew."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from onceseen_protocol.errors import OnceseenError, StreamUnavailableError
from onceseen_protocol.settings import Settings
from onceseen_protocol.streams.interface import Delivery, Positions, RecordsLostError
from onceseen_protocol.streams.kafka import KafkaReader
from onceseen_protocol.streams.kafka_connection import Topic, client_options

_SECONDS_BETWEEN_LOOKS = 2
_SECONDS_BETWEEN_TRIES = 3


class WatchedTopic:
    def __init__(self, topic: Topic, settings: Settings, group: str) -> None:
        # Waiting does not mend a wrong setting.
        client_options(topic, settings)
        self.id, self.name = "", str(topic)
        self._arguments = topic, settings, group
        self._reader: KafkaReader | None = None
        self._problem = ""
        self._next_look = 0.0

    def refresh(self) -> bool:
        if time.monotonic() < self._next_look:
            if self._reader is None:
                raise StreamUnavailableError(self._problem)
            return False
        with self._dropping_on_failure():
            if self._reader and self._reader.is_outdated():
                self.close()
            is_new = self._reader is None
            self._reader = self._reader or KafkaReader(*self._arguments)
        self.id, self._next_look = self._reader.id, time.monotonic() + _SECONDS_BETWEEN_LOOKS
        return is_new

    def seek(self, positions: Positions) -> Positions:
        with self._dropping_on_failure():
            return self._connected.seek(positions)

    def read(self, limit: int) -> list[Delivery]:
        with self._dropping_on_failure():
            try:
                return self._connected.read(limit)
            except RecordsLostError:
                # A topic that was made anew has other offsets, and that is the thing to report.
                if not self._connected.is_outdated():
                    raise
        self._next_look = 0
        return []

    def caught_up(self) -> bool:
        with self._dropping_on_failure():
            return self._connected.caught_up()

    def acknowledge(self, positions: Positions) -> None:
        self._connected.acknowledge(positions)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

    @property
    def _connected(self) -> KafkaReader:
        assert self._reader
        return self._reader

    @contextmanager
    def _dropping_on_failure(self) -> Iterator[None]:
        try:
            yield
        except RecordsLostError:
            raise
        except OnceseenError as error:
            self.close()
            self._problem, self._next_look = str(error), time.monotonic() + _SECONDS_BETWEEN_TRIES
            raise StreamUnavailableError(self._problem) from error
