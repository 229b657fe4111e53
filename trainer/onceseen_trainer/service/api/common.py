"""What the routes share: the model that a request is for, paging, and waiting."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Header, Path, Query, Request, Response

from onceseen_protocol.access import authorize
from onceseen_protocol.bodies import Refusal
from onceseen_protocol.settings import ONLY_MODEL
from onceseen_protocol.tokens import Scope
from onceseen_trainer.home.commands import Giver
from onceseen_trainer.home.home import Home
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.service import progress
from onceseen_trainer.service.api.shapes import Item, Page
from onceseen_trainer.service.homes import Models
from onceseen_trainer.service.progress import CommandProgress, Progress

Found = TypeVar("Found", bound=Progress)
Result = TypeVar("Result")

MOST_WAIT_SECONDS = 60
# An idle trainer refuses a decision within this time, and its giver should hear of that.
_SECONDS_TO_ANSWER = 2

Wait = Annotated[
    float, Query(ge=0, le=MOST_WAIT_SECONDS, description="Seconds to wait until it is published.")
]
RequestKey = Annotated[
    str | None,
    Header(alias="Idempotency-Key", description="Any text. A repeat with it changes nothing."),
]


@dataclass(frozen=True)
class Asked:
    model: str
    settings: TrainerSettings
    author: str

    def giver(self, key: str | None = None, *about: object) -> Giver:
        """The same key with another request is another request."""
        return Giver(self.author, key and hashlib.sha256(ascii((key, about)).encode()).hexdigest())

    async def in_home(self, work: Callable[[Home], Result]) -> Result:
        def run() -> Result:
            with Home(self.settings.home) as home:
                return work(home)

        return await asyncio.to_thread(run)

    async def waited(
        self, look: Callable[[Home], Found], seconds: float, response: Response
    ) -> Found:
        """It holds no thread in between."""

        def at_one_moment(home: Home) -> Found:
            with home.transaction(write=False):
                return look(home)

        deadline, pause = time.monotonic() + seconds, 0.05
        while (found := await self.in_home(at_one_moment)).state == "waiting":
            if (left := deadline - time.monotonic()) <= 0:
                response.status_code = 202
                break
            await asyncio.sleep(min(pause := min(1.3 * pause, 0.5), left))
        return found

    async def command(self, number: int, seconds: float, response: Response) -> CommandProgress:
        def look(home: Home) -> CommandProgress:
            for given in home.commands.log(number - 1, 1):
                if given.id == number:
                    return progress.of_command(home, given)
            raise Refusal(f"There is no command {number}.", 404)

        return await self.waited(look, seconds, response)

    async def given(self, number: int, seconds: float, response: Response) -> CommandProgress:
        found = await self.command(number, max(seconds, _SECONDS_TO_ANSWER), response)
        if found.state == "refused":
            raise Refusal(found.message)
        return found


def models_in(request: Request) -> Models:
    models: Models = request.app.state.models
    return models


def asked_of(request: Request, model: str, scope: Scope) -> Asked:
    grant, models = authorize(request, scope, model), models_in(request)
    if not models.home_of(model):
        raise Refusal(f"There is no model '{model[:100]}'. /v1/models lists them.", 404)
    return Asked(model, models.settings_of(model), grant.name)


def _needing(scope: Scope) -> Any:
    def asked(request: Request, model: Annotated[str, Path(examples=[ONLY_MODEL])]) -> Asked:
        return asked_of(request, model, scope)

    return Depends(asked)


Predicting = Annotated[Asked, _needing("predict")]
Reading = Annotated[Asked, _needing("read")]
Teaching = Annotated[Asked, _needing("teach")]
Managing = Annotated[Asked, _needing("manage")]


@dataclass(frozen=True)
class _Paging:
    """A page starts after a key, so an item that comes or goes meanwhile moves no other."""

    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None
    limit: Annotated[int, Query(ge=1, le=1000)] = 100

    @property
    def number(self) -> int:
        if not (text := self.after or "0").isdecimal() or len(text) > 18:
            raise Refusal("after: give the `next` of the page before.")
        return int(text)

    def page(self, items: Mapping[Any, Item]) -> Page[Item]:
        """Given those that follow, in order, and more than the limit if there are more."""
        keys = list(items)[: self.limit]
        more = str(keys[-1]) if len(items) > self.limit else None
        return Page(items=[items[key] for key in keys], next=more)

    def by_number(self, items: Iterable[Item], key: Callable[[Item], int]) -> Page[Item]:
        return self.page({key(e): e for e in sorted(items, key=key) if key(e) > self.number})

    def by_name(self, items: Iterable[Item], key: Callable[[Item], str]) -> Page[Item]:
        return self.page({key(e): e for e in sorted(items, key=key) if key(e) > (self.after or "")})


Paging = Annotated[_Paging, Depends()]
_FILE = {"type": "string", "format": "binary"}


def takes(kind: str, schema: Mapping[str, object]) -> dict[str, Any]:
    """For the document, of a route that reads its own body."""
    return {"requestBody": {"required": True, "content": {kind: {"schema": schema}}}}


IMAGE = takes("application/octet-stream", _FILE)
FILES = takes(
    "multipart/form-data",
    {"type": "object", "properties": {"files": {"type": "array", "items": _FILE}}},
)
