"""The routes, from the OpenAPI documents of a running trainer and a running node."""

import re
import socket
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import httpx

import onceseen
from docs.generate.markdown import table
from onceseen_edge.served import Served
from onceseen_edge.service import running_node
from onceseen_protocol.settings import ONLY_MODEL
from onceseen_protocol.tokens import Scope
from onceseen_trainer.home.home import Home
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.service.api.app import server_for
from onceseen_trainer.service.homes import OneHome

_OF_A_MODEL = "/v1/models/{model}/"
_HEADING = "Method", "Path", "Scope", "Summary"
# A description with more characters than this is left to the server's own /docs.
_LONGEST = 300

Row = tuple[str, str, str, str]


def tables() -> dict[str, str]:
    with TemporaryDirectory() as folder:
        home, cache = Path(folder, "home"), Path(folder, "cache")
        settings = TrainerSettings(home=home, cache_dir=cache, port=_free_port())
        with Home(home, create=True):
            tokens = {s: onceseen.create_token(s, s, config=settings) for s in get_args(Scope)}
        with server_for(OneHome(settings)):
            trainer = list(_rows(settings, tokens))
        with running_node([Served(settings)], settings, listens=True):
            node = list(_rows(settings, tokens))
    of_a_model = [row for row in trainer if _OF_A_MODEL in row[1]]
    return {
        "node": table(_HEADING, *node),
        "trainer": table(_HEADING, *(row for row in trainer if row not in of_a_model)),
        "model": table(_HEADING, *([c.replace(_OF_A_MODEL, "") for c in r] for r in of_a_model)),
    }


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return int(unused.getsockname()[1])


def _rows(settings: TrainerSettings, tokens: dict[str, str]) -> Iterator[Row]:
    with httpx.Client(
        base_url=f"http://{settings.host}:{settings.port}", timeout=60, trust_env=False
    ) as client:
        for path, operations in sorted(client.get("/openapi.json").json()["paths"].items()):
            for method, about in sorted(operations.items()):
                more = about.get("description", "")
                summary = f"{about['summary']}. {more if len(more) <= _LONGEST else ''}"
                yield method.upper(), f"`{path}`", _scope(client, method, path, tokens), summary


def _scope(client: httpx.Client, method: str, path: str, tokens: dict[str, str]) -> str:
    """Each route checks its own scope, so this finds the weakest token that it does not refuse."""
    path = re.sub(r"{\w+}", "1", path.replace("{model}", ONLY_MODEL))
    for scope, token in {"none": "", **tokens}.items():
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        # The body is one that no route acts on.
        if client.request(method, path, json={"?": 1}, headers=headers).status_code not in (
            401,
            403,
        ):
            return scope
    raise ValueError(f"No token opens {method.upper()} {path}.")
