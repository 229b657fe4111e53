"""The operations, asked of a running trainer through its API. They need only the base install."""

import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any
from urllib.parse import quote

import httpx

from onceseen_protocol.datasets import DataSet
from onceseen_protocol.datasets.summary import log_summary
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.progress import log
from onceseen_protocol.sending import in_batches, send_batches
from onceseen_protocol.text import printable
from onceseen_protocol.tokens import Grant, Token
from onceseen_protocol.trainer_client import RefusedError, TrainerClient
from onceseen_trainer.home.commands import Command
from onceseen_trainer.home.inbox import Group
from onceseen_trainer.home.lessons import LessonStatus
from onceseen_trainer.home.state import Update
from onceseen_trainer.learners.catalogue import KeptSettings
from onceseen_trainer.learners.settings import ENCODING, LearningSettings
from onceseen_trainer.pipeline.intake.turns import AWAITING_SECOND_CLASS
from onceseen_trainer.pipeline.readers import reader_for
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.service.api.shapes import ACTIONS, NewModel
from onceseen_trainer.service.combining import exports_of
from onceseen_trainer.service.progress import Progress
from onceseen_trainer.service.status import Status

_WAIT = {"wait": 30}


def _client(settings: TrainerSettings) -> closing[TrainerClient]:
    return closing(TrainerClient(settings.trainer or "", settings))


def _ask(settings: TrainerSettings, method: str, path: str, **given: Any) -> Any:
    with _client(settings) as client:
        return client.ask(method, path, **given).json()


def _items(settings: TrainerSettings, path: str) -> list[Any]:
    with _client(settings) as client:
        return list(client.items(path))


def status(settings: TrainerSettings) -> Status:
    return Status.model_validate(_ask(settings, "GET", "status"))


def _status_if_there(settings: TrainerSettings) -> Status | None:
    try:
        return status(settings)
    except RefusedError as error:
        if error.code != 404:
            raise
        return None


def held(settings: TrainerSettings) -> set[int]:
    return (
        {each.id for each in found.held_batches} if (found := _status_if_there(settings)) else set()
    )


def lessons(settings: TrainerSettings) -> list[LessonStatus]:
    return sorted(
        map(LessonStatus.model_validate, _items(settings, "lessons")), key=lambda e: e.learned_at
    )


def learning_of(settings: TrainerSettings) -> LearningSettings:
    if not (found := _status_if_there(settings)):
        return settings
    if "task" in settings.model_fields_set and settings.task != found.task:
        raise OnceseenError(
            f"That model's task is {found.task}, and cannot change to {settings.task}."
        )
    return LearningSettings(task=found.task, good=found.good or settings.good)


def _create(settings: TrainerSettings) -> None:
    chosen = settings.model_dump(include=settings.model_fields_set & NewModel.model_fields.keys())
    with _client(settings) as client:
        client.ask("POST", "/v1/models", json=chosen | {"name": client.model})


def learn(
    settings: TrainerSettings, data: DataSet, classes_per_batch: int | None, correct: bool = False
) -> None:
    batches, found = in_batches(data, classes_per_batch, correct), _status_if_there(settings)
    if not (found and found.classes):
        reader_for(learning_of(settings)).check_first(data)
    if not found:
        _create(settings)
    used = {"task", *(() if found else NewModel.model_fields)}
    if unused := sorted(settings.model_fields_set & {*KeptSettings.model_fields, "workers"} - used):
        log.warning("The trainer uses its own settings, and not your %s.", ", ".join(unused))
    log_summary(data)
    with _client(settings) as client:
        for name in send_batches(client, batches, settings, True).batches:
            _wait(partial(client.ask, "POST", "lessons", params=_WAIT, json={"name": name}))


def _wait(ask: Callable[[], httpx.Response]) -> None:
    said = ""
    while (found := Progress.model_validate_json(ask().content)).state == "waiting":
        if found.message == AWAITING_SECOND_CLASS:
            return
        if said != (said := f"Waiting for the trainer. {found.message}".strip()):
            log.info("%s", said)
    if found.state in ("failed", "refused"):
        raise OnceseenError(found.message)


def _command(settings: TrainerSettings, path: str, body: Mapping[str, object]) -> str:
    with _client(settings) as client:
        given = client.ask("POST", path, json=body).json()
        _wait(ask := partial(client.ask, "GET", f"commands/{given['id']}", params=_WAIT))
        return str(ask().json()["message"])


def run(settings: TrainerSettings, command: Command) -> str:
    collection, kind, _ = ACTIONS[command.action]
    fields = {
        f.alias or name: getattr(command, name, None) for name, f in kind.model_fields.items()
    }
    # An older trainer refuses a field that it does not know, even an empty one.
    given = {name: value for name, value in fields.items() if value is not None}
    return _command(settings, f"{collection}/{command.action}", given)


def _upload(
    settings: TrainerSettings, route: str, files: Mapping[Path, str], **query: object
) -> Any:
    """Given each file's name. A folder goes as a zip file."""
    with ExitStack() as stack:
        parts = [
            (f"{name}.zip", stack.enter_context(_zipped(path)))
            if path.is_dir()
            else (name, stack.enter_context(path.open("rb")))
            for path, name in files.items()
        ]
        form = [("files", (printable(name), file)) for name, file in parts]
        return _ask(settings, "POST", route, files=form, params=query, timeout=None)


@contextmanager
def _zipped(folder: Path) -> Iterator[IO[bytes]]:
    with TemporaryFile() as file:
        with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
            for member in filter(Path.is_file, sorted(folder.rglob("*"))):
                archive.write(member, printable(str(member.relative_to(folder))))
        yield file


def _named(paths: Sequence[Path]) -> dict[Path, str]:
    return {path: path.resolve().name for path in paths}


def unlearn(settings: TrainerSettings, paths: Sequence[Path], purge: bool) -> str:
    return str(_upload(settings, "examples/unlearn", _named(paths), purge=purge)["message"])


def upgrade(settings: TrainerSettings, paths: Sequence[Path]) -> Update:
    wanted = settings.model_dump(mode="json", include=settings.model_fields_set & {*ENCODING})
    query = {name: str(value) for name, value in wanted.items()}
    return Update.model_validate(_upload(settings, "versions/upgrade", _named(paths), **query))


def combine(settings: TrainerSettings, sources: Sequence[str]) -> str:
    found = _status_if_there(settings)
    with TemporaryDirectory() as folder:
        exports = exports_of(sources, Path(folder), settings, not (found and found.encoder))
        if not found:
            _create(settings)
        files = {path: name for name, path in exports.items()}
        return str(_upload(settings, "lessons/combine", files)["message"])


def groups(settings: TrainerSettings) -> list[Group]:
    return list(map(Group.model_validate, _items(settings, "inbox")))


def sighting_images(settings: TrainerSettings, sightings: Collection[int]) -> dict[int, bytes]:
    there = {each for group in groups(settings) for each in group.sightings}.intersection(sightings)
    with _client(settings) as client:
        return {each: client.ask("GET", f"inbox/{each}").content for each in there}


def decide(
    settings: TrainerSettings, choose: Callable[[list[Group]], Collection[int]], name: str | None
) -> str:
    body = {"sightings": list(choose(groups(settings)))}
    if name is None:
        return str(_ask(settings, "POST", "inbox/dismiss", json=body)["message"])
    return _command(settings, "inbox/name", {**body, "label": name})


def tokens(settings: TrainerSettings) -> list[Token]:
    return list(map(Token.model_validate, _items(settings, "/v1/tokens")))


def create_token(settings: TrainerSettings, grant: Grant) -> str:
    return str(_ask(settings, "POST", "/v1/tokens", json=grant.model_dump())["token"])


def revoke_token(settings: TrainerSettings, name: str) -> None:
    _ask(settings, "DELETE", f"/v1/tokens/{quote(name, safe='', errors='replace')}")
