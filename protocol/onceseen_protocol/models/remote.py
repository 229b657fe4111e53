"""What the stores behind a network share: patience, and asking only whether anything changed."""

import time
from collections.abc import Iterable, Iterator

from onceseen_protocol.errors import StoreUnavailableError

PATIENCE_SECONDS = 10
# A server that drips its answer never runs into a timeout.
_LEAST_BYTES_PER_SECOND = 1000
# nginx makes its tag from a file's size and the second of its change, which two pointers can share.
_POLLS_TO_TRUST_A_TAG = 19


def paced(chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    for chunk in chunks:
        deadline += len(chunk) / _LEAST_BYTES_PER_SECOND
        if time.monotonic() > deadline:
            raise StoreUnavailableError(f"{name} arrives too slowly")
        yield chunk


class LastPointer:
    """The pointer as it was last read, and the server's tag for it."""

    def __init__(self) -> None:
        self._last: tuple[str | None, bytes] = None, b""
        self._recalls = 0

    def recall(self) -> tuple[str | None, bytes]:
        self._recalls += 1
        return self._last if self._recalls <= _POLLS_TO_TRUST_A_TAG else (None, b"")

    def remembering(self, chunks: Iterable[bytes], tag: str | None) -> Iterator[bytes]:
        data = b""
        for chunk in chunks:
            data += chunk
            yield chunk
        self._last, self._recalls = (tag, data), 0
