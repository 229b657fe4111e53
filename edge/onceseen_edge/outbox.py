"""Sending records in the background. What is not sent yet is in memory alone."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from prometheus_client import Counter

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.parallel import in_background
from onceseen_protocol.progress import log
from onceseen_protocol.records import Record
from onceseen_protocol.streams.interface import Writer

_SECONDS_BETWEEN_LOOKS = 0.2
_LONGEST_PAUSE_SECONDS = 30


class Allowance:
    """So many a minute, of which all may come at once."""

    def __init__(self, per_minute: int) -> None:
        self._rate, self._left, self._at = per_minute, float(per_minute), time.monotonic()

    def has_room(self) -> bool:
        before, self._at = self._at, time.monotonic()
        self._left = min(self._left + (self._at - before) * self._rate / 60, self._rate)
        return self._left >= 1

    def spend(self) -> None:
        self._left -= 1


class _Waiting(NamedTuple):
    # Given its age in seconds.
    record: Callable[[int], Record]
    at: float


class Outbox:
    """Past `most` records, or `lifetime` seconds, the oldest are dropped. `tidy` follows each
    round of sending."""

    def __init__(
        self,
        what: str,
        connect: Callable[[], Writer],
        outcomes: Counter,
        most: int,
        lifetime: float,
        tidy: Callable[[Writer], None] | None = None,
    ) -> None:
        self._what, self._connect, self._outcomes, self._tidy = what, connect, outcomes, tidy
        self._most, self._lifetime = most, lifetime
        self._unsent: deque[_Waiting] = deque()
        self._changing, self._has_news = threading.Lock(), threading.Event()
        self._problem: str | None = None

    def __len__(self) -> int:
        return len(self._unsent)

    def put(self, record: Callable[[int], Record]) -> None:
        self._unsent.append(_Waiting(record, time.monotonic()))
        self.expire()
        self._has_news.set()

    def expire(self) -> None:
        """For its owner to call now and then, since sending may hang on a server that is away."""
        with self._changing:
            while self._unsent and (
                len(self._unsent) > self._most
                or time.monotonic() - self._unsent[0].at > self._lifetime
            ):
                self._unsent.popleft()
                self._outcomes.labels("dropped").inc()

    @contextmanager
    def running(self, patience: float = 1.5) -> Iterator[None]:
        with in_background(self._send, patience):
            yield

    def _send(self, stop: threading.Event) -> None:
        pause, is_last = 0.0, False
        while not is_last:
            if (is_last := stop.wait(pause)) and not self._unsent:
                return
            try:
                with closing(self._connect()) as writer:
                    while not is_last:
                        self._flush(writer)
                        self._has_news.wait(_SECONDS_BETWEEN_LOOKS)
                        pause, is_last = 0, stop.is_set()
                    self._flush(writer)
            except (OnceseenError, OSError, sqlite3.Error) as error:
                if self._problem != (problem := str(error).rstrip(".")):
                    log.warning(
                        "Cannot send %s: %s. The newest wait in memory.", self._what, problem
                    )
                self._problem, pause = problem, min(2 * pause + 1, _LONGEST_PAUSE_SECONDS)

    def _flush(self, writer: Writer) -> None:
        self._has_news.clear()
        while waiting := self._oldest():
            writer.write([waiting.record(int(time.monotonic() - waiting.at))])
            self._outcomes.labels("sent").inc()
            self._problem = None
            with self._changing, suppress(ValueError):
                self._unsent.remove(waiting)
        if self._tidy:
            self._tidy(writer)

    def _oldest(self) -> _Waiting | None:
        with self._changing:
            return self._unsent[0] if self._unsent else None
