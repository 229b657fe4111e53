import re
import shutil
from pathlib import Path

import httpx
import pytest

import onceseen
from tests.support.api import api, bearer
from tests.support.processes import run, server, wait_until
from tests.support.sightings import RED, swatch

FLEET, CONSOLE = "fleet-0123456789abc", "console-0123456789abc"
SCOPES = "predict", "read", "teach", "manage"
# The least scope for each route. One that is added and not listed here fails the test.
ON_THE_TRAINER = {
    "predict": "GET /v1/models; POST predict",
    "read": "GET status examples examples/{id} lessons lessons/export classes classes/label"
    " versions commands commands/{id} /metrics /models/{model}/current.json",
    "teach": "GET inbox inbox/{sighting}; POST examples lessons inbox/name inbox/dismiss",
    "manage": "GET /v1/tokens; DELETE /v1/tokens/{name}; POST /v1/tokens /v1/models"
    " examples/unlearn lessons/undo lessons/relabel lessons/accept lessons/discard lessons/retry"
    " lessons/combine classes/rename classes/merge classes/forget classes/set classes/alias"
    " classes/unalias classes/pause classes/resume versions/rollback versions/keep versions/unkeep"
    " versions/promote versions/upgrade",
}
_OF_A_MODEL = "GET {0} {0}/config {0}/ready; POST {0}/infer; ".format
ON_A_NODE = {
    "predict": _OF_A_MODEL("/v2/models/{model}")
    + _OF_A_MODEL("/v2/models/{model}/versions/{version}")
    + "GET /v2; POST /predict",
    "read": "GET /metrics",
    "teach": "POST /feedback",
}


@pytest.fixture
def home(colours_home, tmp_path):
    return shutil.copytree(colours_home, tmp_path / "home")


def routes_in(table):
    return {
        (method, path if path[0] == "/" else f"/v1/models/{{model}}/{path}"): scope
        for scope, text in table.items()
        for method, *paths in map(str.split, text.split(";"))
        for path in paths
    }


@pytest.mark.parametrize(("command", "table"), [("train", ON_THE_TRAINER), ("serve", ON_A_NODE)])
def test_every_route_against_every_scope(home, command, table):
    tokens = {scope: onceseen.create_token(scope, scope, home) for scope in SCOPES}
    elsewhere = onceseen.create_token("elsewhere", "manage", home, only="other")
    assert not any(token in (home / "tokens.json").read_text() for token in tokens.values())
    with (
        server(command, "--home", home, log=Path("log")) as started,
        httpx.Client(base_url=started.url) as client,
    ):
        paths, routes = client.get("/openapi.json").json()["paths"], routes_in(table)
        described = {(m.upper(), p) for p in paths for m in paths[p] if "/health/" not in p}
        assert described == {route for route in routes if "current.json" not in route[1]}

        def code(method, path, token):
            path = re.sub(r"{\w+}", "1", path.replace("{model}", "onceseen"))
            # The body is one that no route acts on.
            return client.request(method, path, json={"?": 1}, headers=bearer(token)).status_code

        for (method, path), least in routes.items():
            found = {scope: code(method, path, tokens[scope]) for scope in SCOPES}
            refused = [scope for scope in SCOPES if found[scope] in (401, 403)]
            assert refused == [*SCOPES[: SCOPES.index(least)]], (method, path, found)
            assert {code(method, path, each) for each in (None, "onceseen_wrong")} == {401}
            if "{model}" in path or "tokens" in path or path == "/metrics":
                assert code(method, path, elsewhere) == 403, path

        for name in [*SCOPES, "elsewhere"]:
            onceseen.revoke_token(name, home)
        assert {code("GET", "/metrics", each) for each in (None, tokens["manage"])} == {401}
        (home / "tokens.json").write_text("{")
        assert code("GET", "/metrics", tokens["manage"]) == 503


def test_without_a_token_it_serves_only_this_machine_and_its_own_page(home):
    with api("--home", home) as client:
        own, refused = {"Origin": client.trainer.url}, []
        for headers in ({}, {"Host": "localhost:9"}, own):
            assert client.get("status", headers=headers).status_code == 200
        for name, value in {"Host": "a.example", "Forwarded": "for=a", "Origin": "null"}.items():
            refused.append(
                client.post("classes/forget", json={"class": "1"}, headers={name: value})
            )
        assert [each.status_code for each in refused] == [403] * 3


def test_the_earlier_tokens_and_routes_keep_their_meaning(home):
    named = run("tokens", "create", "anna", "--scope", "teach", "--home", home).stdout.strip()
    with api("--home", home, token=FLEET, console_token=CONSOLE) as client:

        def ask(path, token, photo=None):
            url, headers = client.trainer.url + path, bearer(token) | {"X-Onceseen-Console": "1"}
            return client.request(
                "GET" if photo is None else "POST", url, headers=headers, content=photo
            )

        def codes(path):
            return [ask(path, token).status_code for token in (None, FLEET, CONSOLE, named)]

        assert codes("/v1/models/onceseen/status") == [401, 401, 200, 200]
        assert codes("/current.json") == codes("/metrics") == [401, 200, 401, 200]
        assert codes("/console/") == [200] * 4
        assert codes("/console/%2e%2e/current.json") == [404] * 4
        assert ask("/%2e%2e/signing-key.pem", FLEET).status_code == 404
        photos = "/console/api/photos?label=Red&batch=a"
        assert ask(photos, FLEET, swatch(RED, 0)).status_code == 401
        assert ask(photos, CONSOLE, swatch(RED, 0)).json() == {}
        said = ask("/console/api/seal?batch=a&count=1", CONSOLE, b"").json()
        assert said == {"said": "The trainer has 1 photo."}
        wait_until(lambda: onceseen.status(home).version == 2)
        assert ask(photos, CONSOLE, swatch(RED, 0)).status_code == 400
    assert onceseen.lessons(home)[-1].author == "console_token"
