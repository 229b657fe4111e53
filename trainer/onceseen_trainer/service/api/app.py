"""The trainer's server: the API, the console, the stores and the metrics."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.types import ASGIApp

from onceseen_protocol.access import Access, authorize
from onceseen_protocol.bodies import Bodies, Error, Refusal
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.progress import log
from onceseen_protocol.records import Split
from onceseen_protocol.server import add_common_routes, serving
from onceseen_protocol.settings import MAX_COUNT, ONLY_MODEL
from onceseen_protocol.text import counted
from onceseen_trainer.pipeline.failures import MACHINE_FAULTS, describe_fault
from onceseen_trainer.pipeline.newest_model import NewestModel
from onceseen_trainer.service.api import commands, examples, inbox, reading, trainer, uploads
from onceseen_trainer.service.api.access import HEADERS, identify
from onceseen_trainer.service.api.common import asked_of
from onceseen_trainer.service.homes import Models
from onceseen_trainer.service.operations import OutdatedError

DEFAULT_PORT = 8001
_CONSOLE = Path(__file__).parents[1] / "console"
_MOST_JSON_BYTES = 1_000_000
# These read their own bodies, within limits of their own.
_WITH_FILES = "/examples", "/predict", "/unlearn", "/combine", "/upgrade", "/photos"


@contextmanager
def server_for(models: Models) -> Iterator[None]:
    with serving(_app(models), models.settings, DEFAULT_PORT, "/|/(console|v1)(/.*)?") as url:
        log.info("Serving the console, the API, models and /metrics at %s", url)
        yield


def _app(models: Models) -> FastAPI:
    app = FastAPIOffline(
        title="Onceseen trainer",
        version=version("onceseen"),
        static_url="/docs/assets",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.models, app.state.bodies, app.state.newest = (
        models,
        Bodies(),
        defaultdict(NewestModel),
    )
    _guard(app, models)
    add_common_routes(app, models.registry, models.names)
    about = {
        # The guard checks the token. This gives the documentation a place to enter it.
        "dependencies": [Depends(HTTPBearer(auto_error=False))],
        "responses": {"4XX": {"model": Error, "description": "Refused"}},
    }
    api = APIRouter(prefix="/v1", **about)  # type: ignore[arg-type]
    for module in (examples, reading, commands, uploads, inbox):
        api.include_router(module.routes, prefix="/models/{model}")
    api.include_router(trainer.routes)
    app.include_router(api)
    app.include_router(_earlier_routes(), prefix="/console/api", include_in_schema=False)
    for path in ("/", "/console"):
        app.add_route(path, lambda _: RedirectResponse("console/"), include_in_schema=False)
    app.mount("/console", StaticFiles(directory=_CONSOLE, html=True))
    app.include_router(_stores(models), include_in_schema=False)
    return app


def _guard(app: FastAPI, models: Models) -> None:
    """Every refusal has one shape, and a stranger's comes before its body is read."""
    settings, access = models.settings, Access(models.settings)

    async def guarded(
        request: Request, go_on: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        path, length = request.scope["path"], request.headers.get("content-length")
        try:
            if path.startswith(("/v1", "/console/api")):
                request.state.grant = identify(request, access, settings)
                is_chunked = length is None and "transfer-encoding" in request.headers
                if (is_chunked or int(length or 0) > _MOST_JSON_BYTES) and not path.endswith(
                    _WITH_FILES
                ):
                    raise Refusal("The request must state its length, and be under 1 MB.", 413)
                if not path.endswith(_WITH_FILES):
                    _take_for_json(request)
            response = await go_on(request)
        except Refusal as refusal:
            response = refusal.response
        except MACHINE_FAULTS as error:
            response = Refusal(
                describe_fault(error, settings.homes or settings.home)[1], 503
            ).response
        except OnceseenError as error:
            response = Refusal(
                str(error), 409 if isinstance(error, OutdatedError) else 400
            ).response
        response.headers.update(HEADERS | {"Onceseen-Release": app.version})
        return response

    def for_the_api(inner: ASGIApp) -> ASGIApp:
        """The stores do without its cost, since every node keeps asking them."""
        wrapped = BaseHTTPMiddleware(inner, guarded)
        return lambda scope, *rest: (
            wrapped if scope.get("path", "").startswith(("/v1", "/console")) else inner
        )(scope, *rest)

    app.add_middleware(for_the_api)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        problem = error.errors()[0]
        return Refusal(f"{problem['loc'][-1]!a}: {problem['msg']}.").response

    @app.exception_handler(HTTPException)
    async def no_such_route(_: Request, error: HTTPException) -> Response:
        return Refusal(f"{error.detail}. /docs lists the routes.", error.status_code).response

    @app.exception_handler(Refusal)
    async def refused(_: Request, refusal: Refusal) -> Response:
        return refusal.response


def _take_for_json(request: Request) -> None:
    """curl -d calls any body a form."""
    others = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
    request.scope["headers"] = [*others, (b"content-type", b"application/json")]


def _stores(models: Models) -> APIRouter:
    routes = APIRouter()

    @routes.api_route("/models/{model}/{name:path}", methods=["GET", "HEAD"])
    async def of_model(request: Request, model: str, name: str) -> Response:
        authorize(request, "read", model)
        if not (home := models.home_of(model)):
            raise Refusal("There is no such model. A store is at /models/NAME.", 404)
        return await StaticFiles(directory=home / "models", check_dir=False).get_response(
            name, request.scope
        )

    @routes.api_route("/{name:path}", methods=["GET", "HEAD"])
    async def of_the_only_one(request: Request, name: str) -> Response:
        if name.startswith("v1"):
            raise HTTPException(404)
        return await of_model(request, ONLY_MODEL, name)

    return routes


def _earlier_routes() -> APIRouter:
    """The console once used these, and scripts still do."""
    routes = APIRouter()

    @routes.post("/photos")
    async def photo(
        request: Request, label: str, batch: str, split: Split = "train"
    ) -> dict[str, str]:
        asked, given = asked_of(request, ONLY_MODEL, "teach"), examples.Example(label, batch, split)
        async with request.app.state.bodies.of(request) as body:
            try:
                added = await asked.in_home(partial(examples.add_example, asked, given, body))
            except Refusal as refusal:
                raise Refusal(str(refusal)) from None
        if added.repeated:
            raise Refusal("it was already used, and a photo counts once")
        return {}

    @routes.post("/seal")
    async def seal(
        request: Request, batch: str, count: Annotated[int, Query(ge=1, le=MAX_COUNT)]
    ) -> dict[str, str]:
        asked = asked_of(request, ONLY_MODEL, "teach")
        await asked.in_home(partial(examples.close_lesson, asked, batch, count=count))
        return {"said": f"The trainer has {counted(count, 'photo')}."}

    return routes
