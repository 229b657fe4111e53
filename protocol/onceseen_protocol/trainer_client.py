"""Asking a running trainer, through its public API."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import httpx

from onceseen_protocol.errors import OnceseenError, StreamUnavailableError
from onceseen_protocol.http_client import HttpClient
from onceseen_protocol.progress import log
from onceseen_protocol.records import Record, Seal, parse_record
from onceseen_protocol.settings import MODEL_NAME, ONLY_MODEL, Settings

# Longer than any request is asked to wait.
_SECONDS = 90
# The fault is the photo's own, and the next one may be fine.
_NOT_USABLE = 400, 409, 413


class RefusedError(OnceseenError):
    def __init__(self, reason: str, code: int) -> None:
        super().__init__(reason)
        self.code = code


def is_trainer(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def root_and_model(address: str) -> tuple[str, str | None]:
    """People give a model's store, or copy the console's address from their browser."""
    ending = rf"(/v1)?/models/(?P<model>{MODEL_NAME.pattern})/?|/console(/.*)?"
    found = re.fullmatch(rf"(?i)(?P<root>https?://[^/]+.*?)({ending})", address, re.A)
    return (found["root"], found["model"]) if found else (address, None)


class TrainerClient:
    """It is also a stream's writer, so whatever can send to a topic can send to a trainer."""

    def __init__(self, address: str, settings: Settings) -> None:
        if not is_trainer(address):
            raise OnceseenError("A trainer's address looks like http://trainer:8001.")
        root, model = root_and_model(address)
        self._client = HttpClient(root, "trainer", settings.trainer_token, settings, _SECONDS)
        self.model, self.close = model or settings.model or ONLY_MODEL, self._client.close

    def ask(self, method: str, path: str, model: str | None = None, **given: Any) -> httpx.Response:
        """A path that does not start with a slash is under the model's."""
        path = path if path.startswith("/") else f"/v1/models/{model or self.model}/{path}"
        given["params"] = {k: v for k, v in given.get("params", {}).items() if v is not None}
        try:
            response = self._client.request(method, path, **given)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise StreamUnavailableError(f"{self._client.why_unreachable(error)}.") from error
        is_ours = "onceseen-release" in response.headers
        if response.is_success and is_ours:
            return response
        reason = f"{self._client.location} answered {response.status_code}, and not as a trainer."
        if response.status_code == httpx.codes.UNAUTHORIZED:
            reason = f"{self._client.location} needs a token. Set ONCESEEN_TRAINER_TOKEN to one."
        elif is_ours:
            raise RefusedError(response.json()["error"], response.status_code)
        raise OnceseenError(reason)

    def items(self, path: str) -> Iterator[Any]:
        """Of every page of a list."""
        page = {"next": None}
        while page := self.ask("GET", path, params={"after": page["next"], "limit": 1000}).json():
            yield from page["items"] or ()
            if page["next"] is None:
                return

    def write(self, records: Iterable[Record]) -> None:
        for record in records:
            model = record.header("model")
            if isinstance(content := parse_record(record), Seal):
                self.ask("POST", "lessons", model, json={"name": content.batch})
                continue
            names = {"batch": "lesson"}
            # Only a header that means nothing here can be other than text, after parsing.
            query = {names.get(k, k): v.decode(errors="replace") for k, v in record.headers}
            try:
                self.ask("POST", "examples", model, params=query, content=record.value)
            except RefusedError as error:
                if error.code not in _NOT_USABLE:
                    raise
                log.warning("Skipped %s: %s", content.source or "a photo", error)
