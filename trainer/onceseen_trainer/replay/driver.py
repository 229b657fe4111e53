"""A replay from start to finish."""

import shutil
from contextlib import ExitStack, closing
from pathlib import Path

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.progress import log
from onceseen_protocol.settings import MAX_COUNT, Settings
from onceseen_trainer.embedding import EmbeddingCache
from onceseen_trainer.encoders.cache import exported_encoder
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.setup import check_settings
from onceseen_trainer.intake.collector import Collector
from onceseen_trainer.replay.learner import Learner
from onceseen_trainer.replay.source import Source, open_source
from onceseen_trainer.replay.tasks import Cutting
from onceseen_trainer.replay.workspace import Plan, Workspace, workspace_in
from onceseen_trainer.report.page import write_report
from onceseen_trainer.report.results import (
    Run,
    RunSettings,
    check_room,
    read_results,
    write_results,
)
from onceseen_trainer.status import read_status

DEFAULT_METHODS = "prototype,nearest-mean,linear"


def replay(
    location: str, out: Path, cutting: Cutting, seeds: list[int], settings: Settings
) -> list[Run]:
    methods = _methods(settings)
    check_room(out)
    with workspace_in(out) as workspace:
        with open_source(location, cutting, settings, workspace) as source:
            if not source.experiment.is_stream:
                # Every test image counts, and a task is one batch however large it is.
                uncapped = {"probe_images": MAX_COUNT, "max_batch_images": MAX_COUNT}
                settings = settings.model_copy(update=uncapped)
            plan = Plan(
                experiment=source.experiment,
                methods=methods,
                seeds=seeds,
                settings=_run_settings(settings, source.experiment.is_stream),
            )
            check_room(out, plan.run_keys())
            workspace.begin(plan)
            runs = [run for seed in seeds for run in _runs(workspace, plan, source, seed, settings)]
        write_report(out, runs)
        workspace.abandon()
    return runs


def _methods(settings: Settings) -> list[str]:
    text = settings.method if "method" in settings.model_fields_set else DEFAULT_METHODS
    methods = list(dict.fromkeys(text.replace(",", " ").split())) or [text]
    for method in methods:
        check_settings(None, settings.model_copy(update={"method": method}))
    return methods


def _run_settings(settings: Settings, is_stream: bool) -> RunSettings:
    encoder = exported_encoder(settings.encoder, settings.cache_dir).encoder
    names = {"crop"}
    if is_stream:
        names |= {"probe_images", "quiet_seconds", "seal_timeout_seconds"}
        names |= {"max_unnamed_images", "max_batch_images"}
    return {
        "encoder": encoder.name,
        "encoder_identity": encoder.identity,
        "precision": encoder.variants[0].precision,
        **settings.model_dump(mode="json", include=names),
    }


def _runs(
    workspace: Workspace, plan: Plan, source: Source, seed: int, settings: Settings
) -> list[Run]:
    """All methods learn each batch in turn, so its images are decoded and embedded once."""
    folder, finished = workspace.folder / f"seed-{seed}", workspace.folder / f"seed-{seed}.json"
    if finished.exists():
        return read_results(finished)
    if len(plan.seeds) > 1:
        log.info("Seed %d", seed)
    with ExitStack() as stack:

        def home(name: str) -> Home:
            return stack.enter_context(closing(Home(folder / name, create=True)))

        cache = stack.enter_context(closing(EmbeddingCache(workspace.folder / "embeddings.db")))
        learners = [
            Learner(
                home(name), settings.model_copy(update={"method": name}), cache, plan.experiment
            )
            for name in plan.methods
        ]
        intake, feed = home("intake"), source.feed_for_seed(seed)
        collector = Collector(intake, [feed], settings, learners[0].preprocessing)
        while batch := collector.next_batch(drain=True):
            for learner in learners:
                learner.learn(batch)
            intake.discard(batch.id)
        records = read_status(intake.path).records
        runs = [run for each in learners if (run := each.run(seed, plan.settings, records))]
    if not runs:
        workspace.abandon()
        raise OnceseenError(f"{feed.name} holds no training image that can be learned.")
    write_results(finished, runs)
    shutil.rmtree(folder)
    return runs
