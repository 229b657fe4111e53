"""The edge node's HTTP API."""

import asyncio
import time
from concurrent.futures import Executor
from dataclasses import asdict

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from onceseen_edge.follower import Follower
from onceseen_edge.metrics import EdgeMetrics
from onceseen_protocol.errors import BadImageError
from onceseen_protocol.images import MAX_IMAGE_BYTES
from onceseen_protocol.server import app_with_metrics

_TOO_LARGE = f"the image is larger than {MAX_IMAGE_BYTES // 10**6} MB"


def edge_app(follower: Follower, workers: Executor) -> FastAPI:
    metrics = EdgeMetrics(follower)
    app = app_with_metrics(metrics.registry)
    waiting = "no model yet: this node is waiting for its store to publish one"

    def refuse(code: int, reason: str) -> JSONResponse:
        metrics.refusals.labels(code).inc()
        return JSONResponse({"error": reason}, code, {"Retry-After": "1"} if code == 503 else None)

    @app.get("/v2/health/live")
    async def live() -> JSONResponse:
        return JSONResponse({"live": True})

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
            image = await _body_within_limit(request)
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
        metrics.duration.observe(time.perf_counter() - started)
        metrics.predictions.labels("unknown" if prediction.unknown else "known").inc()
        return JSONResponse(asdict(prediction))

    return app


async def _body_within_limit(request: Request) -> bytes | None:
    if int(request.headers.get("content-length", 0)) > MAX_IMAGE_BYTES:
        return None
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        size += len(chunk)
        if size > MAX_IMAGE_BYTES:
            return None
    return b"".join(chunks)
