"""Running the loop on a home: as a server, or for one folder of photos."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from prometheus_client import CollectorRegistry

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.models.manifest import PROBE_NAMES
from onceseen_protocol.progress import log
from onceseen_protocol.sending.folders import Skipped
from onceseen_protocol.sending.sender import Outgoing, send_batches
from onceseen_protocol.server import app_with_metrics, serving
from onceseen_protocol.settings import LearningSettings, Settings
from onceseen_protocol.streams import open_reader
from onceseen_protocol.streams.folder import FolderStream
from onceseen_protocol.streams.interface import Reader
from onceseen_protocol.text import counted, percent
from onceseen_trainer.home.home import DATABASE, Home, HomeBusyError
from onceseen_trainer.home.setup import ADJUSTABLE, check_settings, set_up
from onceseen_trainer.home.state import Update
from onceseen_trainer.loop import Loop
from onceseen_trainer.methods import find_method
from onceseen_trainer.metrics import HomeMetrics

DEFAULT_PORT = 8001


def train(settings: Settings, once: bool) -> None:
    _check_live(settings)
    with ExitStack() as stack:
        home = stack.enter_context(closing(Home(settings.home, create=True)))
        stack.enter_context(home.locked())
        queue = stack.enter_context(closing(FolderStream(home.queue_folder, create="queue")))
        readers: dict[str, Reader] = {queue.id: queue}
        if settings.stream:
            group = settings.kafka_group or f"onceseen-{home.id[:12]}"
            reader = open_reader(settings.stream, settings, group, create_folder=not once)
            readers[reader.id] = stack.enter_context(closing(reader))
        check_settings(home.state(), settings)
        if settings.port is not None or not once:
            port = DEFAULT_PORT if settings.port is None else settings.port
            url = stack.enter_context(serving(_app(home), settings.host, port))
            log.info("Serving models and /metrics at %s", url)
        state = set_up(home, settings)
        loop = Loop(home, state, settings) if state else None
        if not once:
            log.info("Waiting for images on %s", settings.stream or queue.name)
        if not loop and (state := set_up(home, settings, list(readers.values()), wait=not once)):
            loop = Loop(home, state, settings)
        for update in loop.run(list(readers.values()), drain=once) if loop else ():
            log.info("%s", _describe(update))


def learn(
    settings: Settings, batches: Sequence[list[Outgoing]], skipped: Sequence[Skipped]
) -> None:
    """Returns once the images are learned, by this process or by the home's running trainer."""
    _check_live(settings)
    with closing(Home(settings.home, create=True)) as home:
        # A bad setting or encoder must fail before any image is queued.
        check_settings(state := home.state(), settings)
        with suppress(HomeBusyError), home.locked():
            set_up(home, settings)
        with closing(FolderStream(home.queue_folder, create="queue")) as queue:
            send_batches(queue, batches, settings, skipped)
            end = queue.end()
        alone = settings.model_copy(update={"stream": None, "port": None})
        with suppress(HomeBusyError):
            return train(alone, once=True)
        log.info("Waiting for the trainer that is running on %s", home.path)
        unchecked = {"device", *(ADJUSTABLE if state else LearningSettings.model_fields)}
        if unused := sorted(settings.model_fields_set & unchecked):
            log.warning("It uses its own settings, and not your %s.", ", ".join(unused))
        while not home.has_learned_up_to(queue.id, end):
            time.sleep(0.25)
            with suppress(HomeBusyError):
                return train(alone, once=True)
    return None


def _check_live(settings: Settings) -> None:
    if not (settings.home / DATABASE).exists():
        check_settings(None, settings)
    if find_method(settings.method).replay_only:
        raise OnceseenError(
            f"'{settings.method}' keeps its training data, so it is only a reference point "
            "for 'onceseen replay'. Choose another --method."
        )


def _app(home: Home) -> FastAPI:
    registry = CollectorRegistry()
    registry.register(HomeMetrics(home.path))
    app = app_with_metrics(registry)
    home.store.root.mkdir(exist_ok=True)
    app.mount("/", StaticFiles(directory=home.store.root))
    return app


def _describe(update: Update) -> str:
    text = (
        f"Published version {update.version}: {counted(update.images, 'image')} learned, "
        f"{counted(update.classes, 'class')} ({update.new_classes} new)"
    )
    if update.probe:
        text += f", accuracy {percent(update.accuracy)}"
        if update.forgetting is not None:
            text += f", forgetting {percent(update.forgetting)}"
        text += f" on {PROBE_NAMES[update.probe]}"
    return text
