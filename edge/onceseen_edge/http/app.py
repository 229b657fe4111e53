"""The routes."""

import asyncio
from codecs import BOM_UTF8
from dataclasses import asdict
from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Path, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from onceseen_edge.feedback import Given
from onceseen_edge.http import documentation, inference_protocol
from onceseen_edge.http.inference_protocol import JSON_LENGTH
from onceseen_edge.http.payloads import Payload, payload_of
from onceseen_edge.http.questions import WAITING, Questions
from onceseen_edge.node import Node
from onceseen_protocol.access import Access, authorize
from onceseen_protocol.bodies import Bodies, Refusal
from onceseen_protocol.errors import first_problem
from onceseen_protocol.images.formats import format_of
from onceseen_protocol.server import add_common_routes
from onceseen_protocol.settings import ONLY_MODEL, Settings


def edge_app(node: Node, settings: Settings) -> FastAPI:
    questions, bodies = Questions(node, settings), Bodies()
    # The server checks the token. This gives the documentation a place to enter it.
    has_token = settings.token or Access(settings).has_tokens()
    app = FastAPIOffline(
        title="Onceseen edge node",
        version=version("onceseen"),
        static_url="/docs/assets",
        redoc_url=None,
        dependencies=[Depends(HTTPBearer(auto_error=False))] if has_token else [],
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
    )

    @app.exception_handler(Refusal)
    async def refuse(request: Request, refusal: Refusal) -> Response:
        if request.method == "POST":
            node.refusals.labels(refusal.code).inc()
        return refusal.response

    @app.exception_handler(HTTPException)
    async def no_such_route(_: Request, error: HTTPException) -> Response:
        reason = f"{error.detail}. /docs lists the routes"
        return JSONResponse(
            {"error": reason, "detail": error.detail}, error.status_code, error.headers
        )

    @app.post("/predict", **documentation.PREDICT)
    async def predict(request: Request) -> Response:
        async with bodies.of(request) as body:
            payload = Payload(body, {})
            if not format_of(body):
                kind = request.headers.get("content-type", "")
                payload = await asyncio.to_thread(payload_of, body, kind)
            del body
            question = questions.read(request, payload.options)
            (answer,) = await questions.answers(request, question, [payload.image])
        return JSONResponse(asdict(answer.prediction))

    @app.post("/feedback", **documentation.FEEDBACK)
    async def feedback(request: Request) -> Response:
        authorize(request, "teach")
        if not node.feedback:
            raise Refusal("feedback is off. Start this node with --feedback STREAM", 409)
        async with bodies.of(request) as body:
            try:
                given = Given.model_validate_json(body.removeprefix(BOM_UTF8))
            except ValidationError as error:
                form = '{"id": "...", "label": "Kiwi"}'
                raise Refusal(f"send JSON such as {form} ({first_problem(error)})") from None
        authorize(request, "teach", node.feedback.model_of(given))
        return JSONResponse((await asyncio.to_thread(node.feedback.take, given)).model_dump())

    routes = _model_routes(questions, bodies)
    app.include_router(routes, prefix="/v2/models/{model}", dependencies=[Depends(_named)])
    prefix = "/v2/models/{model}/versions/{version}"
    app.include_router(routes, prefix=prefix, dependencies=[Depends(_named), Depends(_numbered)])

    @app.get("/v2", summary="Get the server's name and extensions")
    async def server() -> Response:
        about = {"name": "onceseen", "version": app.version, "extensions": ["binary_tensor_data"]}
        return JSONResponse(about)

    @app.get("/v2/health/ready", summary="Check that the node has a model")
    async def ready() -> Response:
        """The status is 503 until it has one. A node with only one model also gives its version."""
        # One model that is missing must not take the others out of service.
        for model in filter(None, (each.follower.model for each in node.served.values())):
            only = {"version": model.manifest.version} if len(node.served) == 1 else {}
            return JSONResponse({"ready": True} | only)
        return JSONResponse({"ready": False, "error": WAITING}, 503)

    add_common_routes(app, node.registry, node.served.keys)
    return app


async def _named(model: Annotated[str, Path(examples=[ONLY_MODEL])]) -> None:
    """Puts the path's parameter in the documentation."""


async def _numbered(version: str) -> None:
    """And so does this."""


def _model_routes(questions: Questions, bodies: Bodies) -> APIRouter:
    routes = APIRouter()

    @routes.post("/infer", **documentation.INFER)
    async def infer(request: Request) -> Response:
        async with bodies.of(request) as body:
            model, length = questions.read(request).model, request.headers.get(JSON_LENGTH)
            asked, images = await asyncio.to_thread(inference_protocol.parse, body, length, model)
            del body
            question = questions.read(request, asked.options)
            answers = await questions.answers(request, question, images)
            return inference_protocol.reply(asked, question.served.name, answers)

    @routes.get("", summary="Get the model's inputs and outputs")
    async def metadata(request: Request) -> Response:
        served, model, *_ = questions.read(request)
        about = {
            "name": served.name,
            "versions": [str(model.manifest.version)],
            "platform": "onnx_onnxv1",
        }
        return JSONResponse(about | inference_protocol.tensors(model))

    @routes.get("/config", summary="Get the model's inputs and outputs in Triton's form")
    async def configuration(request: Request) -> Response:
        served, model, *_ = questions.read(request)
        tensors = inference_protocol.tensors(model)
        return JSONResponse(inference_protocol.as_triton_config(served.name, tensors))

    @routes.get("/ready", summary="Check that the model is being served")
    async def ready(request: Request) -> Response:
        return JSONResponse({"name": questions.read(request).served.name, "ready": True})

    return routes
