"""One method in a replay: the trainer's loop on a scratch home, and a note after each task."""

import shutil
from datetime import datetime, timezone
from pathlib import Path

from pydantic import BaseModel

from onceseen_protocol.files import write_atomically
from onceseen_protocol.progress import log
from onceseen_protocol.text import a_few, counted, percent
from onceseen_trainer.evaluation.measures import compute_measures
from onceseen_trainer.evaluation.verdicts import in_words
from onceseen_trainer.home.embedding_cache import EmbeddingCache
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.spool import ClosedBatch
from onceseen_trainer.learners.catalogue import method_for
from onceseen_trainer.learners.scores import KnownClass
from onceseen_trainer.pipeline.loop import Loop
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.pipeline.setup import set_up
from onceseen_trainer.replay.feed import Feed
from onceseen_trainer.replay.machine import hardware, libraries
from onceseen_trainer.replay.unseen import UnseenImages
from onceseen_trainer.replay.workspace import Plan
from onceseen_trainer.report.results import Run, Task
from onceseen_trainer.service.status import RecordCounts, Status, read_status


class _AfterTask(BaseModel):
    task: Task
    classes: list[KnownClass]


class MethodRun:
    def __init__(
        self, home: Home, settings: TrainerSettings, feed: Feed, cache: EmbeddingCache, plan: Plan
    ) -> None:
        self.home = home
        self._settings = settings
        self._method = settings.method
        self._cache = cache
        self._plan = plan
        self._notes = home.path / "tasks"
        setup = set_up(home, settings, [feed])
        assert setup
        self.setup = setup
        self._loop = Loop(home, settings, cache, plan.experiment.is_stream, holds_back=False)

    def copy_losses(self, folder: Path) -> None:
        if self.home.losses_folder.exists():
            place = folder / f"{self._method}-seed-{self._settings.seed}"
            shutil.copytree(self.home.losses_folder, place, dirs_exist_ok=True)

    def learn(self, batch: ClosedBatch, unseen: UnseenImages) -> None:
        """Safe to repeat for the latest batch, as it is after an interruption."""
        saved_before = self._cache.seconds_saved
        steps = self.home.versions.steps()
        is_learned = steps and steps[max(steps)].batch == batch.id
        update = self.home.versions.update(max(steps)) if is_learned else self._loop.update(batch)
        if update is None or (path := self._notes / f"{update.version:09d}.json").exists():
            return
        state = self.home.state()
        assert state.learner
        assert state.encoder
        # Methods that share their embeddings share their time too.
        is_own_work = not method_for(self._settings).shares_embeddings
        task = Task(
            name=update.batch,
            new_classes=update.new_classes,
            images=update.images,
            seconds=round(update.seconds + self._cache.seconds_saved - saved_before, 3),
            learning_seconds=update.step_seconds.get("learn") if is_own_work else None,
            bytes_kept=state.learner.size,
            findings=update.findings,
        )
        embedder = self._loop.fitter.embedder_for(state.encoder)
        budget = self._settings.reject_budget
        # A bank's head chooses among products, and so says nothing of unknown classes.
        if self._settings.task != "flaws":
            task.open_world = unseen.measure(self.home, self.setup, embedder, self._cache, budget)
        note = _AfterTask(task=task, classes=state.classes)
        write_atomically(path, [note.model_dump_json().encode()])
        log.info(
            "%s, %s: %s, accuracy %s",
            *(batch.name, self._method, counted(update.classes, "class"), percent(update.accuracy)),
        )

    def run(self, records: RecordCounts) -> Run | None:
        """None if nothing was learned."""
        paths = sorted(self._notes.glob("*.json"))
        if not paths:
            return None
        tasks = [_AfterTask.model_validate_json(path.read_bytes()).task for path in paths]
        measures = compute_measures(
            (_AfterTask.model_validate_json(path.read_bytes()).classes for path in paths),
            # A stream's figure is the live trainer's, and a data set's is the literature's.
            forgetting_by="trainer" if self._plan.experiment.is_stream else "task",
        )
        method, status = method_for(self._settings), read_status(self.home.path)
        if self._plan.experiment.is_stream:
            # It leaves out the batches that taught nothing.
            measures.average_incremental_accuracy = status.average_incremental_accuracy
        return Run(
            **dict(measures) | status.of_the_task(),
            method=self._method,
            incremental=method.incremental,
            keeps_images=method.keeps_images or method.keeps_features,
            seed=self._settings.seed,
            experiment=self._plan.experiment,
            settings=self._plan.methods[self._method],
            class_order=[known.name for known in measures.classes],
            tasks=tasks,
            reject_budget=self._settings.reject_budget,
            notes=_notes(records, status) + self._gate_notes(tasks),
            finished_at=datetime.now(timezone.utc),
            libraries=libraries(),
            hardware=hardware(self._settings),
        )

    def _gate_notes(self, tasks: list[Task]) -> list[str]:
        held = [(task.name, [str(f) for f in task.findings if f.holds]) for task in tasks]
        return [
            f"With {self._method}, the release gate would have held back {name}: {reasons[0]}."
            for name, reasons in held
            if reasons
        ]


def _notes(records: RecordCounts, status: Status) -> list[str]:
    notes = [f"At the end: {figures}."] if (figures := in_words(status)) else []
    if skipped := records.skipped_in_words():
        notes.append(f"Records skipped: {skipped}.")
    if untrained := status.eval_only_labels:
        notes.append(f"Not scored, as they have eval images and no others: {a_few(untrained)}.")
    return notes
