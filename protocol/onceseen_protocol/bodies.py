"""Taking in requests' bodies, within limits and in memory alone."""

import asyncio
import io
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from onceseen_protocol.images import MAX_IMAGE_BYTES

MAX_WAITING_BYTES = 100_000_000
UPLOAD_SECONDS = 60


class Error(BaseModel):
    """What every server answers when it refuses."""

    error: str


class Refusal(Exception):
    def __init__(self, reason: str, code: int = 400) -> None:
        super().__init__(reason)
        self.code = code

    @property
    def response(self) -> JSONResponse:
        headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(self.code)
        # A name that is quoted back may not be text that JSON can carry.
        reason = str(self).encode(errors="replace").decode()
        return JSONResponse({"error": reason}, self.code, headers)


def busy() -> Refusal:
    return Refusal("this node is busy: try again in a moment", 503)


def _too_large() -> Refusal:
    return Refusal(f"the request is larger than {MAX_IMAGE_BYTES // 10**6} MB", 413)


class Bodies:
    """Counts the bytes in hand. Only the event loop touches it."""

    def __init__(self) -> None:
        self._bytes = 0

    @asynccontextmanager
    async def of(self, request: Request) -> AsyncIterator[bytes]:
        if int(request.headers.get("content-length", 0)) > MAX_IMAGE_BYTES:
            raise _too_large()
        inflater, size = _inflater(request.headers.get("content-encoding", "identity")), 0

        async def read() -> bytes:
            nonlocal size
            # Unlike a list of chunks, this gives up its bytes without a copy.
            body = io.BytesIO()
            async for chunk in request.stream():
                if inflater:
                    room = MAX_IMAGE_BYTES - size + 1
                    chunk = await asyncio.to_thread(inflater.decompress, chunk, room)
                size, self._bytes = size + len(chunk), self._bytes + len(chunk)
                if size > MAX_IMAGE_BYTES or (inflater and inflater.unused_data):
                    raise _too_large() if size > MAX_IMAGE_BYTES else zlib.error("bytes follow it")
                if self._bytes > MAX_WAITING_BYTES:
                    # At once, or bodies that arrive together would all be refused.
                    size, self._bytes = 0, self._bytes - size
                    raise busy()
                body.write(chunk)
            return body.getvalue()

        try:
            try:
                body = [await asyncio.wait_for(read(), UPLOAD_SECONDS)]
            except asyncio.TimeoutError:
                raise Refusal(f"the image did not arrive within {UPLOAD_SECONDS} s", 408) from None
            except ClientDisconnect:
                raise Refusal("the connection closed before the image arrived") from None
            except zlib.error as error:
                raise Refusal(f"the body does not match its Content-Encoding ({error})") from None
            # Handed over, so that it is freed once the caller has taken its image out.
            yield body.pop()
        finally:
            self._bytes -= size


def _inflater(encoding: str) -> Any:
    if encoding.lower() not in ("identity", "gzip", "deflate"):
        raise Refusal("Content-Encoding must be gzip or deflate, or be left out", 415)
    return None if encoding.lower() == "identity" else zlib.decompressobj(32 + zlib.MAX_WBITS)
