"""The console's routes. Whatever one changes is in the home or its queue before it answers."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Body, Depends, FastAPI, Query, Request, Response
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field

from onceseen_protocol.bodies import Bodies, Refusal
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images.drawing import with_boxes
from onceseen_protocol.images.encoding import as_jpeg
from onceseen_protocol.images.views import opened_for
from onceseen_protocol.models.runtime import Model
from onceseen_protocol.records import Split
from onceseen_protocol.settings import MAX_COUNT, Count
from onceseen_trainer.home.commands import Command
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.lessons import LessonStatus
from onceseen_trainer.pipeline.edits.lessons import why_no_lessons
from onceseen_trainer.pipeline.failures import MACHINE_FAULTS, describe_fault
from onceseen_trainer.pipeline.newest_model import NewestModel
from onceseen_trainer.pipeline.policy import with_policy
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.service import operations
from onceseen_trainer.service.console.access import HEADERS, check_access
from onceseen_trainer.service.status import read_status

Said = dict[str, str]

_MOST_JSON_BYTES = 1_000_000


class _Decision(BaseModel):
    sightings: list[Count]
    # Without one, they are dismissed.
    name: str | None = None


class _Command(Command):
    # The version that the page was showing.
    seen: int = Field(default=0, ge=0)


class _Lessons(BaseModel):
    lessons: list[LessonStatus]
    # These two explain a lesson that is not undoable.
    subtracts: bool
    undo_days: float


def console_app(settings: TrainerSettings, newest: NewestModel) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def guard(request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            if request.method != "GET":
                # Before its body is read.
                check_access(request, settings)
                _check_length(request)
            response = await go_on(request)
        except Refusal as refusal:
            response = JSONResponse({"error": str(refusal)}, refusal.code)
        except MACHINE_FAULTS as error:
            response = JSONResponse({"error": describe_fault(error, settings.home)[1]}, 503)
        except OnceseenError as error:
            response = JSONResponse({"error": str(error)}, 400)
        response.headers.update(HEADERS)
        return response

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        problem = error.errors()[0]
        return JSONResponse({"error": f"{problem['loc'][-1]!a}: {problem['msg']}."}, 400)

    def allowed(request: Request) -> None:
        check_access(request, settings)

    app.include_router(_routes(settings, newest), prefix="/api", dependencies=[Depends(allowed)])
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def _check_length(request: Request) -> None:
    """A photo has a limit of its own."""
    length = request.headers.get("content-length")
    is_photo = request.url.path.endswith(("/photos", "/scenes", "/try"))
    if not is_photo and (length is None or int(length) > _MOST_JSON_BYTES):
        raise Refusal("The request must state its length, and be under 1 MB.", 413)


def _with_its_flaw(image: bytes, model: Model) -> bytes:
    """A hairline cannot be found in a small picture. The boxes leave it plain to see."""
    how = model.manifest.preprocessing.uncropped
    whole = replace(model, manifest=model.manifest.model_copy(update={"preprocessing": how}))
    with opened_for(image, how) as picture:
        return as_jpeg(with_boxes(picture, whole.predict(image).captions()))


def _routes(settings: TrainerSettings, newest: NewestModel) -> APIRouter:
    routes, bodies = APIRouter(), Bodies()

    @routes.get("/overview")
    def overview() -> Response:
        groups, status = operations.groups(settings), read_status(settings.home)
        last = status.history[-1] if status.history else None
        return JSONResponse(
            status.model_dump(mode="json", exclude={"last_success_at", "batches"})
            | {
                # A home that waits for its first photos has no settings of its own yet.
                "task": (kept := operations.learning_of(settings)).task,
                "good": status.good or kept.good,
                "groups": [group.model_dump(mode="json") for group in groups],
                "captures": bool(settings.unknowns),
                "busy": bool(status.unfinished),
                "why_held": {held.id: held.reasons for held in status.held_batches},
                "doubts": [str(finding) for finding in last.findings] if last else [],
            }
        )

    @routes.get("/lessons")
    def lessons() -> _Lessons:
        with Home(settings.home) as home:
            subtracts = not why_no_lessons(home)
            days = with_policy(settings, home.setup()).undo_days
        return _Lessons(lessons=operations.lessons(settings), subtracts=subtracts, undo_days=days)

    @routes.post("/inbox")
    def decide(given: _Decision) -> Said:
        return {"said": operations.decide(settings, lambda _: given.sightings, given.name, False)}

    @routes.post("/commands")
    def command(given: _Command) -> Said:
        if given.action in ("name", "unlearn"):
            raise Refusal(f"To {given.action} takes photos, and this request carries none.", 400)
        if given.purge and given.action != "forget":
            raise Refusal("The console can purge only a class that it forgets.", 400)
        if given.action == "rollback" and given.seen != read_status(settings.home).version:
            raise Refusal("There is a newer version now. Look again before you go back.", 409)
        if given.action == "relabel" and operations.is_changed(settings, given.number, given.seen):
            raise Refusal("Someone has changed this lesson meanwhile. Look at it again.", 409)
        meant = Command(**given.model_dump(exclude={"seen"}))
        return {"said": operations.run(settings, meant, waits=False)}

    @routes.get("/sightings/{number}")
    def sighting(number: Annotated[int, InPath(ge=1, le=2**62)]) -> Response:
        if image := operations.sighting_images(settings, [number]).get(number):
            with Home(settings.home) as home:
                model = (
                    newest.of(home) if operations.learning_of(settings).task == "flaws" else None
                )
            return Response(
                _with_its_flaw(image, model) if model else image, media_type="image/jpeg"
            )
        raise Refusal("That photo is gone.", 404)

    @routes.post("/label")
    def label(name: Annotated[str, Body(embed=True)]) -> Said:
        return {"label": operations.label_for(settings, name)}

    @routes.post("/photos")
    async def add_photo(request: Request, label: str, batch: str, split: Split = "train") -> Said:
        async with bodies.of(request) as body:
            await asyncio.to_thread(operations.add_photo, settings, body, label, batch, split)
        return {}

    @routes.post("/scenes")
    async def add_scene(request: Request, boxes: str, batch: str, split: Split = "train") -> Said:
        async with bodies.of(request) as body:
            await asyncio.to_thread(operations.add_scene, settings, body, boxes, batch, split)
        return {}

    @routes.post("/seal")
    def seal(batch: str, count: Annotated[int, Query(ge=1, le=MAX_COUNT)]) -> Said:
        return {"said": operations.seal_batch(settings, batch, count)}

    @routes.post("/try")
    async def try_photo(request: Request) -> Response:
        def predict(image: bytes) -> Response:
            with Home(settings.home) as home:
                if not (model := newest.of(home)):
                    raise Refusal("There is no model yet. Teach a class first.", 409)
            return JSONResponse(asdict(model.predict(image)))

        async with bodies.of(request) as body:
            return await asyncio.to_thread(predict, body)

    return routes
