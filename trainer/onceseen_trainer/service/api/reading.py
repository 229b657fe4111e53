"""The routes that only look at a model."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel

from onceseen_protocol.bodies import Refusal
from onceseen_protocol.files import read_chunks
from onceseen_protocol.models.flaws import FlawPrediction
from onceseen_protocol.models.objects import ScenePrediction
from onceseen_protocol.models.runtime import Prediction
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.lessons import LessonStatus
from onceseen_trainer.home.site import write_site
from onceseen_trainer.home.state import Update
from onceseen_trainer.pipeline.edits.lessons import why_no_lessons
from onceseen_trainer.pipeline.edits.names import class_meant
from onceseen_trainer.pipeline.policy import with_policy
from onceseen_trainer.service import operations
from onceseen_trainer.service.api.common import IMAGE, Paging, Predicting, Reading
from onceseen_trainer.service.api.shapes import ModelStatus, Page
from onceseen_trainer.service.status import ClassStatus, class_statuses

routes = APIRouter()


class VersionStatus(Update):
    restorable: bool
    kept: bool
    stable: bool


class Label(BaseModel):
    label: str


@routes.get("/status", summary="Get all that 'onceseen status' shows")
def get_status(asked: Reading) -> ModelStatus:
    status, kept = operations.status(asked.settings), operations.learning_of(asked.settings)
    with Home(asked.settings.home) as home:
        subtracts, policy = not why_no_lessons(home), with_policy(asked.settings, home.setup())
    return ModelStatus(
        # A home that waits for its first photos has no settings of its own yet.
        **dict(status) | {"task": kept.task, "good": status.good or kept.good},
        name=asked.model,
        captures=bool(asked.settings.unknowns),
        why_held={held.id: held.reasons for held in status.held_batches},
        doubts=[str(each) for last in status.history[-1:] for each in last.findings],
        subtracts=subtracts,
        undo_days=policy.undo_days,
    )


@routes.get("/lessons", summary="List the lessons that the model is made of")
def list_lessons(
    asked: Reading,
    paging: Paging,
    source: Annotated[str | None, Query(description="A source, an author or a site.")] = None,
) -> Page[LessonStatus]:
    lessons = operations.lessons(asked.settings)
    chosen = (each for each in lessons if not source or each.is_from(source))
    return paging.by_number(chosen, lambda each: each.id)


@routes.get("/lessons/export", summary="Export all lessons for combining", response_class=Response)
def export_lessons(asked: Reading, encoder: bool = True) -> Response:
    """The answer is a zip file with no photo in it. That of the first home to be combined into a
    new one must include the encoder."""
    with ExitStack() as stack, Home(asked.settings.home) as home:
        write_site(home, path := stack.enter_context(home.scratch_folder()) / "site.zip", encoder)
        cleaning = stack.pop_all()

    def chunks() -> Iterator[bytes]:
        with cleaning:
            yield from read_chunks(path)

    return StreamingResponse(chunks(), media_type="application/zip")


@routes.get("/classes", summary="List the classes by name")
async def list_classes(asked: Reading, paging: Paging) -> Page[ClassStatus]:
    classes = await asked.in_home(lambda home: class_statuses(home.state().classes))
    return paging.by_name(classes, lambda each: each.name)


@routes.get("/classes/label", summary="Get the label for a name that a person typed")
async def get_label(asked: Reading, name: str) -> Label:
    """If the name is an alias of a known class, or differs only in case, it gives that class."""
    return Label(label=await asked.in_home(lambda home: class_meant(home, name)))


@routes.get("/versions", summary="List every version that was made")
def list_versions(asked: Reading, paging: Paging) -> Page[VersionStatus]:
    with Home(asked.settings.home) as home, home.transaction(write=False):
        kept, stable = home.versions.restorable(), home.versions.stable()
        updates = home.versions.after(paging.number, paging.limit + 1)
    return paging.page(
        {
            (number := each.version): VersionStatus(
                **dict(each),
                restorable=number in kept,
                kept=kept.get(number, False),
                stable=number == stable,
            )
            for each in updates
        }
    )


@routes.post(
    "/predict",
    summary="Try a photo on the newest version",
    responses={200: {"model": Prediction | ScenePrediction | FlawPrediction}},
    openapi_extra=IMAGE,
)
async def predict(asked: Predicting, request: Request) -> Response:
    """The photo is not kept, so this takes no feedback. Cameras should ask an edge node."""
    if not (model := await asked.in_home(request.app.state.newest[asked.model].of)):
        raise Refusal("There is no model yet. Teach a class first.", 409)
    async with request.app.state.bodies.of(request) as body:
        return JSONResponse(asdict(await asyncio.to_thread(model.predict, body)))
