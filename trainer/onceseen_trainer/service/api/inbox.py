"""The routes for what nodes did not know. They show photos, so reading is not enough for them."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from onceseen_protocol.bodies import Refusal
from onceseen_protocol.images.drawing import with_bold_boxes
from onceseen_protocol.images.encoding import as_jpeg
from onceseen_protocol.images.views import opened_for
from onceseen_protocol.models.runtime import Model
from onceseen_protocol.settings import MAX_COUNT, Count
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.inbox import Group
from onceseen_trainer.service import operations
from onceseen_trainer.service.api.common import Paging, RequestKey, Teaching, Wait
from onceseen_trainer.service.api.shapes import Body, Page, Said
from onceseen_trainer.service.progress import CommandProgress

routes = APIRouter()


class _Sightings(Body):
    sightings: list[Count]


class _Named(_Sightings):
    label: str


@routes.get("/inbox", summary="List the groups of photos in the inbox, the largest first")
def list_groups(asked: Teaching, paging: Paging) -> Page[Group]:
    groups = dict(enumerate(operations.groups(asked.settings), 1))
    return paging.page({place: groups[place] for place in groups if place > paging.number})


@routes.get("/inbox/{sighting}", summary="Get one photo from the inbox", response_class=Response)
def get_sighting(
    asked: Teaching,
    sighting: Annotated[int, Path(ge=1, le=MAX_COUNT)],
    request: Request,
    boxed: bool = False,
) -> Response:
    """It is a JPEG. With `boxed`, a flagged part has its flaws drawn on it."""
    if not (image := operations.sighting_images(asked.settings, [sighting]).get(sighting)):
        raise Refusal("That photo is gone.", 404)
    if boxed and operations.learning_of(asked.settings).task == "flaws":
        with Home(asked.settings.home) as home:
            image = _with_its_flaw(image, request.app.state.newest[asked.model].of(home))
    return Response(image, media_type="image/jpeg")


def _with_its_flaw(image: bytes, model: Model) -> bytes:
    """A hairline cannot be found in a small picture. The boxes leave it plain to see."""
    how = model.manifest.preprocessing.uncropped
    whole = replace(model, manifest=model.manifest.model_copy(update={"preprocessing": how}))
    with opened_for(image, how) as picture:
        return as_jpeg(
            with_bold_boxes(picture, [box for *_, box in whole.predict(image).captions()])
        )


@routes.post("/inbox/name", summary="Learn some photos from the inbox as a class")
async def name(
    asked: Teaching, given: _Named, response: Response, wait: Wait = 0, key: RequestKey = None
) -> CommandProgress:
    giver = asked.giver(key, given)
    _, number = await asked.in_home(
        lambda home: operations.give_decision(home, lambda _: given.sightings, given.label, giver)
    )
    return await asked.command(number or 0, wait, response)


@routes.post("/inbox/dismiss", summary="Delete some photos from the inbox")
def dismiss(asked: Teaching, given: _Sightings) -> Said:
    return Said(message=operations.decide(asked.settings, lambda _: given.sightings, None, False))
