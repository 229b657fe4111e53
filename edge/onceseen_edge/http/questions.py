"""From a request to a model's answers, with each model taking its turn."""

import asyncio
import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from fastapi import Request

from onceseen_edge.node import Answer, Node, Question
from onceseen_edge.served import Served
from onceseen_protocol.access import authorize
from onceseen_protocol.bodies import Refusal, busy
from onceseen_protocol.errors import BadImageError, OnceseenError
from onceseen_protocol.images import Pixels
from onceseen_protocol.models.runtime import Model
from onceseen_protocol.settings import ONLY_MODEL, Settings
from onceseen_protocol.text import MAX_NAME_LENGTH, a_few, plain_name, printable

WAITING = "no model yet: this node is waiting for its store to publish one"
# What a request may give beside its image.
OPTIONS = "model", "top", "classes", "camera"

Options = Mapping[str, object]


class Questions:
    def __init__(self, node: Node, settings: Settings) -> None:
        self._node, self._camera = node, settings.camera_name
        self._places = dict.fromkeys(node.served, settings.max_waiting_requests)
        # A model's own requests wait here, and not in the queue that all the models share.
        self._turns = {name: asyncio.Semaphore(2 * node.threads) for name in node.served}

    def read(self, request: Request, in_body: Options | None = None) -> Question:
        query = request.query_params
        options = {**{n: query.getlist(n) for n in OPTIONS if n in query}, **(in_body or {})}
        served = self._served(request, _one(options.get("model")))
        if (model := served.follower.model) is None:
            raise Refusal(WAITING, 503)
        if request.path_params.get("version") not in (None, str(model.manifest.version)):
            raise Refusal(f"this node serves only version {model.manifest.version}", 404)
        top, classes = _one(options.get("top")), _classes(options.get("classes"), model)
        try:
            count = None if not top else int(top) if top.isdecimal() and len(top) < 9 else 0
            model = model.narrowed(count, classes) if top or classes is not None else model
        except OnceseenError as error:
            raise Refusal(str(error)) from None
        camera = printable(plain_name(_one(options.get("camera"))[:MAX_NAME_LENGTH]))
        return Question(served, model, camera or self._camera, time.perf_counter())

    def _served(self, request: Request, asked: str) -> Served:
        first, *others = (served := self._node.served).values()
        # A client of a node with one model may mean its camera's model.
        name = request.path_params.get("model") or (asked if first.given_name else "")
        name = name or (ONLY_MODEL if others else first.name)
        grant = authorize(request, "predict", *[name] * (name in served))
        if name in served:
            return served[name]
        if not others:
            raise Refusal(f"this node has one model, '{first.name}'", 404)
        names = a_few(list(filter(grant.covers, served)))
        raise Refusal(f"name one of this node's models, as in /predict?model=NAME: {names}", 404)

    async def answers(
        self, request: Request, question: Question, images: Sequence[bytes | Pixels]
    ) -> list[Answer]:
        """Only a request that has arrived whole takes a place, and one whose client leaves gives
        up its turn."""
        if not self._places[name := question.served.name]:
            raise busy()

        async def answer(image: bytes | Pixels) -> Answer:
            async with self._turns[name]:
                return await asyncio.wrap_future(self._node.classify(question, image))

        self._places[name] -= 1
        jobs = [asyncio.ensure_future(answer(image)) for image in images]
        done = asyncio.gather(*jobs, return_exceptions=True)
        gone = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([done, gone], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
            if not done.done():
                raise Refusal("the connection closed before the answer")
        finally:
            self._places[name] += 1
            gone.cancel()
            for job in jobs:
                job.cancel()
        for number, job in enumerate(jobs):
            if isinstance(error := job.exception(), BadImageError):
                raise Refusal(f"image {number}: {error}" if len(jobs) > 1 else str(error))
        return [job.result() for job in jobs]


def _one(given: object) -> str:
    last = given[-1] if isinstance(given, list) and given else given
    return "" if last in (None, []) else str(last).strip()


def _classes(given: object, model: Model) -> list[str] | None:
    """Each value is a class, a JSON list, or classes with commas between."""
    names: list[str] = []
    for value in map(str, given if isinstance(given, list) else [] if given is None else [given]):
        listed = [value] if model.label_for(value) else value.split(",")
        if value.lstrip().startswith("[") and not model.label_for(value):
            with suppress(ValueError, RecursionError):
                listed = json.loads(value)
        names += map(str, listed)
    return names if any(name.strip() for name in names) else None
