"""Taking in requests' bodies, within limits and in memory alone."""

import asyncio
import math
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Request
from python_multipart import create_form_parser
from starlette.requests import ClientDisconnect

from onceseen_protocol.images import MAX_IMAGE_BYTES

MAX_WAITING_BYTES = 4 * MAX_IMAGE_BYTES
UPLOAD_SECONDS = 60
_MOST_FORM_PARTS = 100


class Refusal(Exception):
    def __init__(self, reason: str, code: int = 400) -> None:
        super().__init__(reason)
        self.code = code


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
            chunks = []
            async for chunk in request.stream():
                if inflater:
                    room = MAX_IMAGE_BYTES - size + 1
                    chunk = await asyncio.to_thread(inflater.decompress, chunk, room)
                size, self._bytes = size + len(chunk), self._bytes + len(chunk)
                if size > MAX_IMAGE_BYTES or (inflater and inflater.unused_data):
                    raise _too_large() if size > MAX_IMAGE_BYTES else zlib.error("bytes follow it")
                if self._bytes > MAX_WAITING_BYTES:
                    raise busy()
                chunks.append(chunk)
            return b"".join(chunks)

        try:
            try:
                body = await asyncio.wait_for(read(), UPLOAD_SECONDS)
            except asyncio.TimeoutError:
                raise Refusal(f"the image did not arrive within {UPLOAD_SECONDS} s", 408) from None
            except ClientDisconnect:
                raise Refusal("the connection closed before the image arrived") from None
            except zlib.error as error:
                raise Refusal(f"the body does not match its Content-Encoding ({error})") from None
            yield body
        finally:
            self._bytes -= size


def _inflater(encoding: str) -> Any:
    if encoding.lower() not in ("identity", "gzip", "deflate"):
        raise Refusal("Content-Encoding must be gzip or deflate, or be left out", 415)
    return None if encoding.lower() == "identity" else zlib.decompressobj(32 + zlib.MAX_WBITS)


def file_in_form(body: bytes, content_type: str) -> bytes:
    """Whatever its field is called. Starlette's own parser would put a large file on the disk."""
    files: list[Any] = []
    fields: list[Any] = []
    config: Any = {"MAX_MEMORY_FILE_SIZE": math.inf}
    try:
        headers = {"Content-Type": content_type.encode("latin-1")}
        parser = create_form_parser(headers, fields.append, files.append, config)
        for start in range(0, len(body), 1 << 16):
            parser.write(body[start : start + (1 << 16)])
            if len(files) + len(fields) > _MOST_FORM_PARTS:
                raise Refusal(f"the form has more than {_MOST_FORM_PARTS} parts")
        parser.finalize()
    except ValueError as error:
        raise Refusal(f"the form is damaged ({error}). Let the client set Content-Type") from None
    if len(files) != 1:
        raise Refusal(
            f"the form must have one file, and has {len(files)}: curl -F image=@photo.jpg"
        )
    return bytes(files[0].file_object.getvalue())
