"""The routes that teach from photos. What one takes is in the home's queue before it answers."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import BaseModel

from onceseen_protocol.bodies import Bodies, Refusal
from onceseen_protocol.boxes import parse_boxes
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images import fit_within
from onceseen_protocol.records import LabelledImage, Seal, Split
from onceseen_protocol.text import Spellings, clean_name
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.images import SCENES
from onceseen_trainer.pipeline.readers import reader_for
from onceseen_trainer.service import operations, progress
from onceseen_trainer.service.api.common import IMAGE, Asked, Paging, Reading, Teaching, Wait
from onceseen_trainer.service.api.shapes import Body, Page
from onceseen_trainer.service.progress import ExampleProgress, Progress

routes = APIRouter()
_HASH = r"^[0-9a-f]{64}$"


@dataclass(frozen=True)
class Example:
    label: Annotated[str | None, Query(description="Its class. Boxes may take its place.")] = None
    lesson: Annotated[
        str | None,
        Query(description="A name for the lesson that it is part of, which you close afterwards."),
    ] = None
    split: Split = "train"
    boxes: Annotated[str | None, Query(description='JSON: a list of {"label", "box"}.')] = None
    correct: Annotated[bool, Query(description="Move it, if it has another label now.")] = False
    source: Annotated[str | None, Query(description="Its file's name, for warnings.")] = None
    video: Annotated[str | None, Query(description="The video that it is a frame of.")] = None
    feedback: Annotated[bool, Query(description="Gather it with its camera's feedback.")] = False
    camera: str | None = None


class LearnedExample(BaseModel):
    id: str
    label: str | None
    split: Split
    lesson: int


class _Lesson(Body):
    name: str


def add_example(asked: Asked, given: Example, data: bytes, home: Home) -> ExampleProgress:
    """Refuses one that the trainer would skip, as far as that is known before its turn."""
    learning = setup.learning if (setup := home.setup()) else asked.settings
    boxes, skipped = (None, ()) if given.boxes is None else parse_boxes(given.boxes)
    if skipped:
        raise OnceseenError(skipped[0])
    if given.label is None and (boxes is None or learning.task == "classes"):
        raise OnceseenError("it needs a label, as in examples?label=Kiwi")
    label = "" if given.label is None else clean_name(given.label)
    lesson = None if given.lesson is None else clean_name(given.lesson, "lesson's name")
    data = fit_within(data, asked.settings.max_record_bytes, not learning.pixel_range)
    digest = hashlib.sha256(data).digest()
    learned, copies = home.images.find(digest), home.spool.find(digest)
    is_repeat = False
    for known, split, _ in copies[:1] or filter(None, [learned]):
        is_repeat = _means(home, label or known, known)
        if split != given.split if is_repeat else not given.correct:
            raise _conflict(known, split, is_repeat)
    # One that only waits may yet be discarded, or wait for long.
    if is_repeat and not (copies or given.correct):
        return ExampleProgress(state="waiting", id=digest.hex(), repeated=True)
    source, camera = given.source or digest.hex(), given.camera or asked.author
    image = LabelledImage(
        data, label, given.split, lesson, source, given.video, given.correct, boxes
    )
    record = replace(image, feedback_on=camera if given.feedback else None).to_record()
    operations.enqueue(home, record, asked.author)
    return ExampleProgress(state="waiting", id=digest.hex(), repeated=is_repeat)


def _means(home: Home, label: str, known: str) -> bool:
    aliases = home.state().aliases if label != known else {}
    meant = Spellings([known, *aliases]).meant(label)
    return aliases.get(meant, meant) == known


def _conflict(known: str, split: Split | None, has_that_label: bool) -> Refusal:
    use, advice = "test" if split == "eval" else "teach", ". To move it, give correct=true"
    reason = f"it was already used to {use} '{known}', and a photo counts once"
    return Refusal(reason + advice * (not has_that_label), 409)


async def _waited(
    asked: Asked, digest: str, source: str, wait: float, response: Response
) -> ExampleProgress:
    def start_and_end(home: Home) -> tuple[bytes, int]:
        reader = reader_for(setup.learning if (setup := home.setup()) else asked.settings)
        return bytes.fromhex(digest)[: reader.hash_bytes], progress.queue_end(home)

    start, end = await asked.in_home(start_and_end)
    look = partial(progress.of_example, start=start, end=end, source=source)
    return (await asked.waited(look, wait, response)).model_copy(update={"id": digest})


@routes.post("/examples", summary="Teach one photo", openapi_extra=IMAGE)
async def post_example(
    asked: Teaching,
    given: Annotated[Example, Depends()],
    request: Request,
    response: Response,
    wait: Wait = 0,
) -> ExampleProgress:
    """The body is the image file. A photo counts once, so a repeat teaches nothing. Those without a
    lesson are learned together, once none has come for `quiet_seconds`."""
    bodies: Bodies = request.app.state.bodies
    async with bodies.of(request) as body:
        added = await asked.in_home(partial(add_example, asked, given, body))
    found = await _waited(asked, added.id, given.source or added.id, wait, response)
    if found.state == "refused":
        raise Refusal(found.message)
    # Its first copy may have been unread in the queue until now.
    label, known = given.label, found.label
    is_decided = found.state == "done" and not (given.correct or given.boxes or given.feedback)
    if (
        is_decided
        and label
        and known
        and not await asked.in_home(partial(_means, label=label, known=known))
    ):
        raise _conflict(known, found.split, False)
    return found.model_copy(update={"repeated": added.repeated})


@routes.get("/examples", summary="List the hashes of the examples that were learned")
async def list_examples(asked: Reading, paging: Paging) -> Page[LearnedExample]:
    """For objects, each box is an example, and so is each scene, which has no label."""
    try:
        after = bytes.fromhex(paging.after or "")
    except ValueError:
        raise Refusal("after: give the `next` of the page before.") from None
    rows = await asked.in_home(lambda home: home.images.in_order(after, paging.limit + 1))
    return paging.page(
        {
            d.hex(): LearnedExample(
                id=d.hex(), label=None if label == SCENES else label, split=split, lesson=lesson
            )
            for d, (label, split, lesson) in rows.items()
        }
    )


@routes.get("/examples/{id}", summary="See what became of a photo")
async def get_example(
    asked: Reading, id: Annotated[str, Path(pattern=_HASH)], response: Response, wait: Wait = 0
) -> ExampleProgress:
    if (found := await _waited(asked, id, id, wait, response)).state == "refused":
        raise Refusal(found.message, 404)
    return found


def close_lesson(asked: Asked, name: str, home: Home, count: int | None = None) -> int:
    """The queue keeps its records' order, so the seal needs no count."""
    seal = Seal(schema_version=1, batch=clean_name(name, "lesson's name"), count=count)
    operations.enqueue(home, seal.to_record(), asked.author)
    return progress.queue_end(home)


@routes.post("/lessons", summary="Close a lesson, so that it is learned")
async def post_lesson(
    asked: Teaching, given: _Lesson, response: Response, wait: Wait = 0
) -> Progress:
    """It has the examples that you sent under its name. Repeat this to go on waiting."""
    end = await asked.in_home(partial(close_lesson, asked, given.name))
    look = partial(progress.of_lesson, name=clean_name(given.name), author=asked.author, end=end)
    return await asked.waited(look, wait, response)
