"""Running the loop on a home: as a server, or until its streams are drained."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

from prometheus_client import CollectorRegistry, generate_latest

from onceseen_protocol.errors import OnceseenError, StreamUnavailableError
from onceseen_protocol.files import write_atomically
from onceseen_protocol.models.manifest import PROBE_NAMES
from onceseen_protocol.progress import log
from onceseen_protocol.provisional import keep, provisional_stream
from onceseen_protocol.streams import open_reader
from onceseen_protocol.streams.folder import FolderStream
from onceseen_protocol.streams.interface import Reader
from onceseen_protocol.text import counted, percent
from onceseen_trainer.home.database import DATABASE
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.provisional import home_to_work_in
from onceseen_trainer.home.state import Update
from onceseen_trainer.learners.catalogue import find_method
from onceseen_trainer.pipeline.commands import carry_out_commands
from onceseen_trainer.pipeline.failures import MACHINE_FAULTS, describe_fault, raising_failures
from onceseen_trainer.pipeline.inbox import InboxKeeper
from onceseen_trainer.pipeline.intake.sharing import Sharing
from onceseen_trainer.pipeline.loop import Loop
from onceseen_trainer.pipeline.mirror import mirror_of
from onceseen_trainer.pipeline.policy import with_policy
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.pipeline.settle import settle
from onceseen_trainer.pipeline.setup import check_settings, set_up
from onceseen_trainer.service.mending import mending_the_store
from onceseen_trainer.service.metrics import HomeMetrics

_LONGEST_PAUSE_SECONDS = 30


def train(
    settings: TrainerSettings,
    once: bool,
    server: Callable[[], AbstractContextManager[None]] | None = None,
    sharing: tuple[Sharing, Sharing] | None = None,
) -> None:
    """With `sharing`, other models read its stream and its unknowns too."""
    check_metrics_file(settings)
    check_live(settings)
    with ExitStack() as stack:
        home = stack.enter_context(home_to_work_in(settings.home))
        stack.enter_context(home.locked())
        home.sweep_scratch()
        queue = stack.enter_context(closing(FolderStream(home.queue_folder, create="queue")))
        remembered = with_policy(settings, home.setup())
        if once and settings.metrics_file:
            # A run that fails has the most to report.
            stack.callback(write_metrics, HomeMetrics(settings).registry, settings.metrics_file)
        stack.enter_context(_noting_an_outage(home))
        readers: dict[str, Reader] = {queue.id: queue}
        if settings.stream:
            stack.enter_context(provisional_stream(settings.stream))
            group = settings.kafka_group or f"onceseen-{home.id[:12]}"
            reader = open_reader(settings.stream, settings, group, create_folder=not once)
            reader = sharing[0].reader_for(settings.model, reader) if sharing else reader
            readers[reader.id] = stack.enter_context(closing(reader))
            # An address that has worked before is worth waiting for. A new one may be mistyped.
            if not home.streams.last_at(reader.name):
                reader.refresh()
        check_settings(home, settings)
        if mirror := mirror_of(home, remembered):
            mirror.look_ahead()
        home.faults.write()
        inbox = InboxKeeper(remembered, sharing and sharing[1])
        if server:
            stack.enter_context(server())
        if once:
            with raising_failures(home):
                _work(home, settings, list(readers.values()), once=True)
                if mirror:
                    mirror.publish_or_raise()
                inbox.catch_up(home)
                home.note_success(throttled=False)
        else:
            stack.enter_context(inbox.running(home.faults))
            stack.enter_context(mending_the_store(home))
            if mirror:
                stack.enter_context(mirror.running())
            _keep_working(home, settings, list(readers.values()))


def check_metrics_file(settings: TrainerSettings) -> None:
    if settings.metrics_file and settings.metrics_file.is_dir():
        raise OnceseenError(f"{settings.metrics_file} is a folder. Name a .prom file in it.")


@contextmanager
def _noting_an_outage(home: Home) -> Iterator[None]:
    try:
        yield
    except StreamUnavailableError as error:
        home.faults.report("stream", str(error), quietly=True)
        raise


def write_metrics(registry: CollectorRegistry, path: Path) -> None:
    write_atomically(path, [generate_latest(registry)])


def _work(home: Home, settings: TrainerSettings, readers: Sequence[Reader], once: bool) -> None:
    loop = Loop(home, settings) if set_up(home, settings) else None
    if not once:
        # It has started, and others may count on its folders.
        for folder in (home.path, *(Path(r.name) for r in readers if isinstance(r, FolderStream))):
            keep(folder)
    if not once and not home.faults.read():
        log.info("Waiting for images on %s", readers[-1].name)
    for held in home.batches.held():
        log.error("%s", held.advice)
    if not loop and set_up(home, settings, readers, wait=not once):
        loop = Loop(home, settings)
    for update in loop.run(readers, drain=once) if loop else ():
        facts = update.model_dump(mode="json", exclude={"findings", "created_at"})
        log.info("%s", _describe(update), extra={"facts": facts})
        for warning in update.warnings:
            log.warning("%s", warning)


def _keep_working(home: Home, settings: TrainerSettings, readers: Sequence[Reader]) -> None:
    """Exiting would mend no disk, and would take the store and the metrics away."""
    pause = 0.0
    while True:
        started = time.monotonic()
        try:
            # A rollback may be the way out of a state that cannot be loaded.
            if carry_out_commands(home, remembered := with_policy(settings, home.setup())):
                settle(home, remembered)
            _work(home, settings, readers, once=False)
        except MACHINE_FAULTS as error:
            cause, message = describe_fault(error, home.path)
            home.faults.report(cause, f"{message} The trainer keeps trying.")
        was_well = time.monotonic() - started > _LONGEST_PAUSE_SECONDS
        pause = 1 if was_well else min(max(2 * pause, 1), _LONGEST_PAUSE_SECONDS)
        time.sleep(pause)


def check_live(settings: TrainerSettings) -> None:
    if not (settings.home / DATABASE).exists() and (warning := check_settings(None, settings)):
        log.warning("%s", warning)
    if find_method(settings.method).replay_only:
        raise OnceseenError(
            f"'{settings.method}' keeps its training data, so it is only a reference point "
            "for 'onceseen replay'. Choose another --method."
        )


def _describe(update: Update) -> str:
    text = (
        f"Published version {update.version}: {counted(update.images, 'image')} learned, "
        f"{counted(update.classes, 'class')} ({update.new_classes} new)"
    )
    if update.corrected:
        text += f", {counted(update.corrected, 'image')} corrected"
    if update.probe:
        text += f", accuracy {percent(update.accuracy)}"
        if update.forgetting is not None:
            text += f", forgetting {percent(update.forgetting)}"
        text += f" on {update.probe_images:,} {PROBE_NAMES[update.probe]}"
    return text
