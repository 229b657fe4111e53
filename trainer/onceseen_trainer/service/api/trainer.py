"""The routes that are about the whole trainer: its models and its tokens."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, ValidationError

from onceseen_protocol.access import authorize
from onceseen_protocol.bodies import Refusal
from onceseen_protocol.errors import first_problem
from onceseen_protocol.progress import log
from onceseen_protocol.tokens import Grant, Token
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.service import operations
from onceseen_trainer.service.api.common import Paging, models_in
from onceseen_trainer.service.api.shapes import Body, NewModel, Page, Said, Secret

routes = APIRouter()


class Named(BaseModel):
    name: str


class _NewToken(Grant, Body):
    pass


@routes.get("/models", summary="List the models that this token may use")
def list_models(request: Request, paging: Paging) -> Page[Named]:
    names = filter(authorize(request, "predict").covers, models_in(request).names())
    return paging.by_name((Named(name=name) for name in names), lambda each: each.name)


def _managing(request: Request) -> Grant:
    return authorize(request, "manage")


@routes.post(
    "/models", summary="Make a model, unless it is there", dependencies=[Depends(_managing)]
)
def create_model(request: Request, given: NewModel) -> Named:
    authorize(request, "manage", given.name)
    try:
        models_in(request).create(given.name, given.model_dump(exclude={"name"}, exclude_none=True))
    except ValidationError as error:
        raise Refusal(f"{first_problem(error)}.") from None
    task = operations.learning_of(models_in(request).settings_of(given.name)).task
    if given.task not in (None, task):
        raise Refusal(f"There is a model '{given.name}' already, and its task is {task}.", 409)
    return Named(name=given.name)


def _managing_all(request: Request) -> TrainerSettings:
    """Or a token could make one that allows more than itself."""
    if (grant := _managing(request)).models:
        raise Refusal(f"'{grant.name}' is only for some models, so it cannot manage tokens", 403)
    return models_in(request).settings


_All = Annotated[TrainerSettings, Depends(_managing_all)]


@routes.get("/tokens", summary="List the named tokens")
def list_tokens(settings: _All, paging: Paging) -> Page[Token]:
    return paging.by_name(operations.tokens(settings), lambda each: each.name)


@routes.post("/tokens", summary="Make a token")
def create_token(settings: _All, given: _NewToken, request: Request) -> Secret:
    secret = operations.create_token(settings, given)
    log.info("%s made the token %s, to %s.", request.state.grant.name, given.name, given.scope)
    return Secret(**dict(given), token=secret)


@routes.delete("/tokens/{name}", summary="Revoke a token")
def revoke_token(settings: _All, name: str, request: Request) -> Said:
    operations.revoke_token(settings, name)
    log.info("%s revoked the token %s.", request.state.grant.name, name)
    return Said(message=f"Revoked '{name}'.")
