"""The routes that take whole files. Each answers once its work is published, and keeps no file."""

import asyncio
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

from fastapi import APIRouter, Query, Request
from pydantic import ValidationError
from starlette.datastructures import UploadFile

from onceseen_protocol.bodies import Refusal
from onceseen_protocol.errors import OnceseenError, first_problem
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.state import Update
from onceseen_trainer.learners.settings import ENCODING, LearningSettings
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.service import operations
from onceseen_trainer.service.api.common import FILES, Asked, Managing
from onceseen_trainer.service.api.shapes import Said

Result = TypeVar("Result")

routes = APIRouter()
MOST_BYTES = 4_000_000_000
_MOST_FILES = 2000


async def _with_files(
    asked: Asked, request: Request, work: Callable[[list[Path]], Result]
) -> Result:
    if int(request.headers.get("content-length", MOST_BYTES)) >= MOST_BYTES:
        raise Refusal("The request must state its length, and be under 4 GB.", 413)

    def run(uploads: list[UploadFile]) -> Result:
        with Home(asked.settings.home) as home, home.scratch_folder() as folder:
            paths = []
            for number, upload in enumerate(uploads):
                name = re.sub(r"[^\w .-]", "_", upload.filename or "")[-60:].lstrip(". ")
                (own := folder / str(number)).mkdir()
                paths.append(own / (name or "file"))
                with paths[-1].open("wb") as file:
                    shutil.copyfileobj(upload.file, file)
            try:
                result = work(paths)
            except OnceseenError as error:
                raise OnceseenError(_as_sent(str(error), folder)) from None
            return _as_sent(result, folder) if isinstance(result, str) else result  # type: ignore[return-value]

    async with request.form(max_files=_MOST_FILES) as form:
        if not (
            uploads := [each for _, each in form.multi_items() if isinstance(each, UploadFile)]
        ):
            raise Refusal("Send a form with files, as in curl -F files=@photo.jpg.")
        return await asyncio.to_thread(run, uploads)


def _as_sent(message: str, folder: Path) -> str:
    return re.sub(re.escape(f"{folder}{os.sep}") + r"\d+.", "", message)


def _said(asked: Asked, message: str) -> Said:
    with Home(asked.settings.home) as home:
        return Said(message=message, version=home.versions.newest())


@routes.post("/examples/unlearn", summary="Take photos out of the model", openapi_extra=FILES)
async def unlearn(
    asked: Managing,
    request: Request,
    purge: Annotated[bool, Query(description="Delete every earlier version too.")] = False,
) -> Said:
    """Each file is a photo that was learned, or an archive of them."""
    said = await _with_files(
        asked,
        request,
        lambda paths: operations.unlearn(asked.settings, paths, purge, asked.giver()),
    )
    return await asyncio.to_thread(_said, asked, said)


@routes.post("/lessons/combine", summary="Take on other models' lessons", openapi_extra=FILES)
async def combine(asked: Managing, request: Request) -> Said:
    """Each file is one that `lessons/export` gave."""
    said = await _with_files(
        asked,
        request,
        lambda paths: operations.combine(asked.settings, [*map(str, paths)], asked.giver()),
    )
    return await asyncio.to_thread(_said, asked, said)


@routes.post("/versions/upgrade", summary="Move to another encoder", openapi_extra=FILES)
async def upgrade(
    asked: Managing, request: Request, preset: str | None = None, encoder: str | None = None
) -> Update:
    """Each file is an archive of photos from the site. For an ONNX encoder, the query may also give
    `image_size`, `encoder_mean` and `encoder_std`."""
    own = asked.settings
    wanted = {name: value for name, value in request.query_params.items() if name in ENCODING}
    kept = own.model_fields_set - LearningSettings.model_fields.keys()
    try:
        settings = TrainerSettings.model_validate({n: getattr(own, n) for n in kept} | wanted)
    except ValidationError as error:
        raise Refusal(f"{first_problem(error)}.") from None
    return await _with_files(
        asked, request, lambda paths: operations.upgrade(settings, paths, asked.giver())
    )
