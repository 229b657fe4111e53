"""The edge node's HTTP API."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import asdict

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from onceseen_edge.metrics import EdgeMetrics
from onceseen_edge.poller import Poller
from onceseen_protocol.errors import BadImageError
from onceseen_protocol.images import MAX_IMAGE_BYTES
from onceseen_protocol.server import base_app
from onceseen_protocol.settings import Settings

MAX_WAITING_BYTES = 4 * MAX_IMAGE_BYTES
UPLOAD_SECONDS = 60
_TOO_LARGE = f"the image is larger than {MAX_IMAGE_BYTES // 10**6} MB"


class _BusyError(Exception):
    pass


class _Load:
    """The requests in hand, and their bytes. Only the event loop touches it."""

    def __init__(self, most_requests: int) -> None:
        self._most_requests = most_requests
        self._requests = self._bytes = 0

    @contextmanager
    def one_more(self) -> Iterator[Callable[[int], None]]:
        """Gives a function to call with the size of each part of the body."""
        own = 0

        def arrived(size: int) -> None:
            nonlocal own
            if self._bytes + size > MAX_WAITING_BYTES:
                raise _BusyError
            own, self._bytes = own + size, self._bytes + size

        if self._requests >= self._most_requests:
            raise _BusyError
        self._requests += 1
        try:
            yield arrived
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - own


def edge_app(poller: Poller, workers: Executor, settings: Settings) -> FastAPI:
    load = _Load(settings.max_waiting_requests)
    follower, metrics = poller.follower, EdgeMetrics(poller)
    app = base_app(metrics.registry)
    waiting = "no model yet: this node is waiting for its store to publish one"

    def refuse(code: int, reason: str) -> JSONResponse:
        metrics.refusals.labels(code).inc()
        return JSONResponse({"error": reason}, code, {"Retry-After": "1"} if code == 503 else None)

    @app.get("/v2/health/ready")
    async def ready() -> JSONResponse:
        if model := follower.model:
            return JSONResponse({"ready": True, "version": model.manifest.version})
        return JSONResponse({"ready": False, "error": waiting}, 503)

    @app.post("/predict")
    async def predict(request: Request) -> JSONResponse:
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            return refuse(415, "send the image itself as the body: curl --data-binary @photo.jpg")
        try:
            with load.one_more() as arrived:
                return await answer(request, arrived)
        except _BusyError:
            return refuse(503, "this node is busy: try again in a moment")

    async def answer(request: Request, arrived: Callable[[int], None]) -> JSONResponse:
        try:
            image = await asyncio.wait_for(_body_within_limit(request, arrived), UPLOAD_SECONDS)
        except asyncio.TimeoutError:
            return refuse(408, f"the image did not arrive within {UPLOAD_SECONDS} seconds")
        except ClientDisconnect:
            return refuse(400, "the connection closed before the image arrived")
        if image is None:
            return refuse(413, _TOO_LARGE)
        if (model := follower.model) is None:
            return refuse(503, waiting)
        started = time.perf_counter()
        try:
            prediction = await asyncio.wrap_future(workers.submit(model.predict, image))
        except BadImageError as error:
            return refuse(400, str(error))
        metrics.count(prediction, time.perf_counter() - started)
        return JSONResponse(asdict(prediction))

    return app


async def _body_within_limit(request: Request, arrived: Callable[[int], None]) -> bytes | None:
    if int(request.headers.get("content-length", 0)) > MAX_IMAGE_BYTES:
        return None
    chunks, size = [], 0
    async for chunk in request.stream():
        arrived(len(chunk))
        chunks.append(chunk)
        size += len(chunk)
        if size > MAX_IMAGE_BYTES:
            return None
    return b"".join(chunks)
