"""Several models in one process. Each has a home, and a thread that runs the one loop on it."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from pathlib import Path

from prometheus_client import CollectorRegistry
from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from pydantic import JsonValue

from onceseen_protocol.errors import OnceseenError, StreamUnavailableError
from onceseen_protocol.files import locked, make_folder
from onceseen_protocol.metrics import by_model
from onceseen_protocol.parallel import map_in_threads
from onceseen_protocol.progress import log, working_for
from onceseen_protocol.records import Record
from onceseen_protocol.settings import MODEL_NAME, ONLY_MODEL
from onceseen_protocol.streams import open_reader
from onceseen_protocol.streams.folder import FolderStream
from onceseen_protocol.streams.interface import Reader, RecordsLostError
from onceseen_protocol.text import a_few
from onceseen_trainer.home.database import DATABASE
from onceseen_trainer.home.home import Home, HomeBusyError
from onceseen_trainer.learners.catalogue import KeptSettings
from onceseen_trainer.pipeline.failures import describe_failure
from onceseen_trainer.pipeline.intake.sharing import Sharing, model_of
from onceseen_trainer.pipeline.mirror import destination_of
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.pipeline.setup import check_settings
from onceseen_trainer.service.metrics import HomeMetrics, has_stopped
from onceseen_trainer.service.trainer import check_live, check_metrics_file, train, write_metrics

# Each reads the whole stream. A record's header or a request makes no more than this.
MOST_MODELS = 100
_SECONDS_TO_RESTART = 30
_SECONDS_BETWEEN_LOOKS = 0.5
_UNREADABLE = OnceseenError, OSError, sqlite3.Error

Chosen = Mapping[str, JsonValue]
Server = Callable[[], AbstractContextManager[None]] | None


class OneHome:
    """A trainer's models, as its server sees them."""

    def __init__(self, settings: TrainerSettings) -> None:
        self.settings, self.registry = settings, HomeMetrics(settings).registry

    def names(self) -> list[str]:
        return [ONLY_MODEL]

    def home_of(self, name: str) -> Path | None:
        return self.settings.home if name == ONLY_MODEL else None

    def settings_of(self, name: str) -> TrainerSettings:
        return self.settings

    def create(self, name: str, chosen: Chosen) -> None:
        raise OnceseenError(
            f"This trainer has one model, '{ONLY_MODEL}'. For more, give it --homes."
        )

    def run(self, once: bool, server: Server) -> None:
        train(self.settings, once, server)


class Homes(Collector):
    def __init__(self, settings: TrainerSettings) -> None:
        assert settings.homes
        self.settings, self._folder = settings, settings.homes
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self._metrics: dict[str, HomeMetrics] = {}
        self._threads: dict[str, threading.Thread] = {}
        self._stopped: dict[str, tuple[float, str]] = {}
        self._seen, self._creating = set[str](), threading.Lock()
        self._has_sought = False
        self._sharing = Sharing(self.names, self._note), Sharing(self.names)

    def names(self) -> list[str]:
        found = (path.parent.name for path in self._folder.glob(f"*/{DATABASE}"))
        return sorted(filter(MODEL_NAME.fullmatch, found))

    def home_of(self, name: str) -> Path | None:
        is_there = MODEL_NAME.fullmatch(name) and (self._folder / name / DATABASE).exists()
        return self._folder / name if is_there else None

    def settings_of(self, name: str, chosen: Chosen | None = None) -> TrainerSettings:
        """How to learn is given only to a new home, since the others may differ."""
        common, chosen = self.settings, chosen or {}
        given = {each: getattr(common, each) for each in common.model_fields_set}
        with suppress(*_UNREADABLE), Home(self._folder / name) as home:
            if home.setup():
                given = {k: given[k] for k in given.keys() - KeptSettings.model_fields}
            else:
                chosen = chosen or home.wanted() or {}
        if "task" in chosen:
            given.pop("method", None)
        if destination_of(common):
            given["publish_to"] = f"{str(common.publish_to).rstrip('/')}/{name}"
        given["kafka_group"] = common.kafka_group and f"{common.kafka_group}-{name}"
        own = {"home": self._folder / name, "model": name, "metrics_file": None}
        return TrainerSettings.model_validate({**given, **chosen, **own})

    def create(self, name: str, chosen: Chosen) -> None:
        if not MODEL_NAME.fullmatch(name):
            raise OnceseenError("A model's name is up to 63 letters, digits, - and _.")
        with self._creating:
            if not self.home_of(name) and len(self.names()) >= MOST_MODELS:
                raise OnceseenError(f"This trainer has {MOST_MODELS} models, which is its limit.")
            if not self._is_ours(name):
                check_live(self.settings_of(name, chosen))
                with Home(self._folder / name, create=True) as home:
                    FolderStream(home.queue_folder, create="queue").close()
                    home.want(chosen)

    def _is_ours(self, name: str) -> bool:
        """One that `learn` is just making gets its settings from there."""
        with suppress(*_UNREADABLE), Home(self._folder / name) as home:
            return bool(home.setup()) or home.wanted() is not None
        # Its trainer will say what is wrong with it.
        return bool((path := self.home_of(name)) and (path / DATABASE).stat().st_size)

    def run(self, once: bool, server: Server) -> None:
        settings, folder = self.settings, self._folder
        if (folder / DATABASE).exists() or folder.is_file():
            raise OnceseenError(f"--homes is a folder that holds homes, and {folder} is not.")
        check_metrics_file(settings)
        check_settings(None, settings)
        with ExitStack() as stack:
            scout = stack.enter_context(closing(self._scout(once))) if settings.stream else None
            make_folder(folder)
            stack.enter_context(
                locked(folder / ".lock", OnceseenError(f"Another trainer is running on {folder}."))
            )
            for path in folder.glob(f"*/{DATABASE}"):
                if not MODEL_NAME.fullmatch(path.parent.name):
                    log.warning(
                        "Rename %s: a model's name is letters, digits, - and _.", path.parent
                    )
            if server:
                stack.enter_context(server())
            self._run_once(scout) if once else self._keep_running(scout)

    def _scout(self, once: bool) -> Reader:
        """It finds the records of new models, however busy the others are."""
        assert self.settings.stream
        reader = open_reader(self.settings.stream, self.settings, "onceseen-homes", not once)
        if not self.names():
            # A new address may be mistyped.
            reader.refresh()
        return self._sharing[0].reader_for(None, reader)

    def _look(self, scout: Reader) -> bool:
        """Says whether there may be more at once."""
        if scout.refresh() or not self._has_sought:
            furthest: dict[int, int] = {}
            for name in self.names():
                with suppress(*_UNREADABLE), Home(self._folder / name) as home:
                    own = home.streams.positions().get(scout.id, {})
                    furthest |= {part: max(own[part], furthest.get(part, 0)) for part in own}
            scout.seek(furthest)
            self._has_sought = True
        with suppress(RecordsLostError):
            return bool(scout.read(256))
        return True

    def _note(self, record: Record) -> None:
        """Only an image makes a model, and a seal does not."""
        if (name := model_of(record)) in self._seen or _is_control(record):
            return
        try:
            self.create(name, {})
        except OnceseenError as error:
            log.warning("Passing over the records for '%s'. %s", name[:100], error)
        if len(self._seen) < 100 * MOST_MODELS:
            self._seen.add(name)

    def _run_once(self, scout: Reader | None) -> None:
        while scout and (self._look(scout) or not scout.caught_up()):
            pass
        while new := [name for name in self.names() if name not in self._threads]:
            for thread in [self._start(name, once=True) for name in new]:
                thread.join()
        if self.settings.metrics_file:
            write_metrics(self.registry, self.settings.metrics_file)
        if self._stopped:
            raise OnceseenError(f"The log says what stopped {a_few(sorted(self._stopped))}.")

    def _keep_running(self, scout: Reader | None) -> None:
        while True:
            for name in self.names():
                stopped_at, _ = self._stopped.get(name, (math.inf, ""))
                thread, is_due = (
                    self._threads.get(name),
                    time.monotonic() - stopped_at > _SECONDS_TO_RESTART,
                )
                is_idle = not (thread and thread.is_alive()) and name not in self._stopped
                if is_due or (is_idle and self._is_ours(name)):
                    self._start(name, once=False)
            # Each model reports an outage of its own.
            with suppress(StreamUnavailableError, OSError, sqlite3.Error):
                if scout and self._look(scout):
                    continue
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def _start(self, name: str, once: bool) -> threading.Thread:
        def run() -> None:
            with working_for(name):
                try:
                    train(self.settings_of(name), once, sharing=self._sharing)
                except Exception as error:  # One model, whatever is wrong, must not stop the rest.
                    # A command has the home for now, and it is tried again in a moment.
                    if isinstance(error, HomeBusyError) and not once:
                        return
                    if (reason := describe_failure(error)) != before:
                        log.error("It has stopped, and the other models go on. %s", reason)
                    self._stopped[name] = time.monotonic(), reason

        _, before = self._stopped.pop(name, (0, ""))
        thread = self._threads[name] = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def collect(self) -> Iterator[Metric]:
        def of(name: str) -> tuple[str, list[Metric]]:
            with suppress(*_UNREADABLE):
                if name not in self._metrics:
                    self._metrics[name] = HomeMetrics(self.settings_of(name))
                return name, [
                    *self._metrics[name].collect(),
                    *[has_stopped()] * (name in self._stopped),
                ]
            return name, [has_stopped()]

        # Together, since each may wait for a broker.
        yield from by_model(map_in_threads(of, self.names(), MOST_MODELS))


def _is_control(record: Record) -> bool:
    return any(name.strip().lower() == "type" for name, _ in record.headers) or not record.value


Models = OneHome | Homes


def models_of(settings: TrainerSettings) -> Models:
    return Homes(settings) if settings.homes else OneHome(settings)
