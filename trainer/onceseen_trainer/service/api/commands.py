"""The routes that give a home a command, one for each action, and the log of those given."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Path, Response

from onceseen_protocol.settings import MAX_COUNT
from onceseen_trainer.home.commands import Command
from onceseen_trainer.service import operations, progress
from onceseen_trainer.service.api.common import Managing, Paging, Reading, RequestKey, Wait
from onceseen_trainer.service.api.shapes import ACTIONS, Body, Page
from onceseen_trainer.service.progress import CommandProgress

routes = APIRouter()


def _route_for(action: str, kind: type[Body]) -> Callable[..., Awaitable[CommandProgress]]:
    is_needed = any(field.is_required() for field in kind.model_fields.values())
    usual = ... if is_needed else kind()

    async def give(
        asked: Managing,
        response: Response,
        given: Any = usual,
        wait: Wait = 0,
        key: RequestKey = None,
    ) -> CommandProgress:
        fields = given.model_dump()
        command = Command.model_validate(fields | {"action": action})
        giver, seen = asked.giver(key, command), fields.get("seen")
        number = await asyncio.to_thread(operations.give, asked.settings, command, giver, seen)
        return await asked.given(number, wait, response)

    give.__annotations__["given"] = kind
    return give


for _action, (_collection, _kind, _summary) in ACTIONS.items():
    routes.post(f"/{_collection}/{_action}", summary=_summary, name=_action)(
        _route_for(_action, _kind)
    )


@routes.get("/commands", summary="List the newest 10,000 commands, and who gave each")
async def list_commands(asked: Reading, paging: Paging) -> Page[CommandProgress]:
    return await asked.in_home(
        lambda home: paging.page(
            {
                e.id: progress.of_command(home, e)
                for e in home.commands.log(paging.number, paging.limit + 1)
            }
        )
    )


@routes.get("/commands/{id}", summary="See what became of a command")
async def get_command(
    asked: Reading, id: Annotated[int, Path(ge=1, le=MAX_COUNT)], response: Response, wait: Wait = 0
) -> CommandProgress:
    return await asked.command(id, wait, response)
