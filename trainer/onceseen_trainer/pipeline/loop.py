"""The one loop: collect, learn, export, evaluate, check, gate, commit, publish, prune."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from functools import partial

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.models.loading import model_of
from onceseen_protocol.models.manifest import FORMATS, ClassFacts, Manifest
from onceseen_protocol.progress import log
from onceseen_protocol.streams.interface import Reader
from onceseen_trainer.encoders.onnx_graphs import with_scores_scaled
from onceseen_trainer.evaluation.forgetting import (
    summarise,
    with_incremental_average,
    with_new_scores,
)
from onceseen_trainer.home.batches import HeldBatch
from onceseen_trainer.home.embedding_cache import EmbeddingCache
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.spool import ClosedBatch
from onceseen_trainer.home.state import Candidate, State, Update
from onceseen_trainer.learners.catalogue import method_for
from onceseen_trainer.learners.contract import Job
from onceseen_trainer.pipeline.commands import carry_out_commands
from onceseen_trainer.pipeline.compare import teaches
from onceseen_trainer.pipeline.edits.names import NO_CLASS_LEFT
from onceseen_trainer.pipeline.edits.purge import versions_to_purge
from onceseen_trainer.pipeline.failures import MACHINE_FAULTS, counting_attempts, describe_failure
from onceseen_trainer.pipeline.fit import Fitter
from onceseen_trainer.pipeline.gate import Gate
from onceseen_trainer.pipeline.intake.collector import Collector
from onceseen_trainer.pipeline.intake.sorting import image_changes, new_in
from onceseen_trainer.pipeline.known_classes import classes_after
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.pipeline.settle import settle
from onceseen_trainer.pipeline.stopwatch import Stopwatch
from onceseen_trainer.pipeline.tasks.catalogue import TASKS
from onceseen_trainer.pipeline.tasks.classes import Exporting


class Loop:
    """Needs the home's lock. Unless it may `hold_out`, only eval images measure a class.
    Unless it `holds_back`, the release gate only reports."""

    def __init__(
        self,
        home: Home,
        settings: TrainerSettings,
        cache: EmbeddingCache | None = None,
        hold_out: bool = True,
        holds_back: bool = True,
    ) -> None:
        setup = home.setup()
        assert setup
        self._home, self._setup = home, setup
        self._settings = settings = settings.model_copy(update=setup.policy)
        self._task = TASKS[setup.learning.task]
        self._holds_back = holds_back and settings.release_gate
        usual = method_for(setup.learning).harm_budget
        self._harm_budget = usual if settings.harm_budget is None else settings.harm_budget
        for file in home.state().files(with_lessons=False):
            home.blobs.verified_path(file)
        self._new_fitter = partial(Fitter, home, settings=settings, cache=cache, hold_out=hold_out)
        self.fitter = self._new_fitter(setup)
        settle(home, settings)

    def run(self, readers: Sequence[Reader], drain: bool) -> Iterator[Update]:
        home = self._home
        collector = Collector(home, readers, self._settings, self._setup)
        if not drain:
            collector.close_orphans()
        while True:
            for answer in carry_out_commands(home, self._settings):
                log.info("%s", answer)
                settle(home, self._settings)
            # An upgrade, or a rollback past one, changes the encoder.
            if (setup := home.setup()) and setup != self._setup:
                self._setup, self.fitter = setup, self._new_fitter(setup)
                collector.decode_for(setup)
            if batch := collector.next_batch(drain, home.state().classes_needed):
                update = self._attempt(batch)
                home.faults.clear("storage", "damage")
                home.note_success()
                if update:
                    yield update
            elif drain and not home.commands.pending():
                return
            elif home.lessons.expired(self._settings.undo_days):
                settle(home, self._settings)

    def _attempt(self, batch: ClosedBatch) -> Update | None:
        marks, most = self._job(batch).attempts, self._settings.max_attempts
        try:
            with counting_attempts(marks, most, "learning", "lower the batch_size setting"):
                return self.update(batch)
        except MACHINE_FAULTS:
            raise
        except Exception as error:  # One batch, whatever is wrong with it, must not stop the rest.
            log.debug("Batch %s failed", batch.name, exc_info=True)
            reason = describe_failure(error)
        self._home.batches.set_aside(batch.id, reason)
        self._home.sweep()
        log.error("Batch %s is set aside, and the last model stays. %s", batch.name, reason)
        return None

    def _job(self, batch: ClosedBatch) -> Job:
        version = self._home.next_version()
        return Job(batch.name, version, self._settings, batch.scratch, self._home.losses_folder)

    def update(self, batch: ClosedBatch) -> Update | None:
        """None if the batch gives no new model."""
        watch = Stopwatch()
        home, before, batch = self._home, self._home.state(), new_in(batch, self._home)
        if not (batch.train or batch.eval or batch.corrections or batch.edit):
            log.info("Batch %s has no new images.", batch.name)
            self._commit(before, batch)
            return None
        job, gate = self._job(batch), Gate(home.blobs, before, batch, self._harm_budget)
        draft, stand_ins = self.fitter.draft(before, batch, job, gate, watch)
        version, encoder = job.version, draft.encoder
        assert encoder
        embedder = self.fitter.embedder_for(encoder)
        state = before.model_copy(update=draft.saved())
        watch.lap("commit")
        known = classes_after(before.classes, draft, job, batch.edit)
        if not (known or before.classes):
            log.info("Batch %s has no class to learn. What it has waits for one.", batch.name)
            self._commit(state, batch)
            return None
        if not (classes := [each for each in known if not each.paused]):
            raise OnceseenError(NO_CLASS_LEFT)
        if len(classes) < len(known):
            # It is saved, so from here on it is only what is served.
            paused = {each.name for each in known if each.paused}
            draft.total.regroup(lambda name: None if name in paused else name)

        is_taught, budget = teaches(home, batch, classes), self._settings.reject_budget
        exported = self._task.export(
            Exporting(home, batch, draft, classes, embedder, stand_ins, budget, is_taught, watch)
        )
        classes = with_new_scores(classes, exported.scores, exported.again)
        metrics = summarise(classes).model_copy(update=exported.metrics.of_the_task())
        metrics, means = with_incremental_average(metrics, before.accuracy_over_updates, is_taught)
        watch.lap("evaluate")
        head = with_scores_scaled(exported.head, exported.thresholds.confidence_scale)
        manifest = Manifest(
            schema_version=FORMATS[self._setup.learning.task],
            home_id=home.id,
            version=version,
            parent=before.version,
            created_at=datetime.now(timezone.utc),
            task=self._setup.learning.task,
            method=self._setup.learning.method,
            labels=[each.name for each in classes],
            classes={
                each.name: ClassFacts(id=each.id, metadata=each.metadata, aliases=each.aliases)
                for each in classes
            },
            preprocessing=draft.setup.preprocessing,
            encoder=encoder,
            head=home.blobs.add(head),
            thresholds=exported.thresholds,
            metrics=metrics,
            positions=batch.positions,
            **exported.fields,
        )
        watch.lap("export")
        exported.check(model_of(manifest, embedder.encoder, home.blobs.read))
        watch.lap("check")

        measured = {each.name: each for each in classes}
        state = state.model_copy(
            update={
                "classes": [measured.get(each.name, each) for each in known],
                "accuracy_over_updates": means,
                "manifest": manifest.model_dump_json(),
            }
        )
        findings = gate.judge(draft, classes, exported.again or {})
        watch.lap("gate")
        update = Update(
            **metrics.model_dump(),
            version=version,
            created_at=manifest.created_at,
            batch=batch.name,
            images=batch.train.photos,
            eval_images=batch.eval.photos,
            corrected=batch.corrections.photos,
            new_classes=sum(each.first_version == version for each in known),
            classes=len(known),
            seconds=watch.seconds,
            step_seconds=watch.laps,
            findings=findings,
            lesson=batch.id if batch.id in draft.lessons else None,
            comparison=draft.comparison,
        )
        if self._holds_back and not batch.is_accepted and any(f.holds for f in findings):
            with home.transaction():
                home.batches.hold(Candidate(batch=batch.id, state=state, update=update))
                home.spool.take_from_held(batch.id)
            home.sweep()
            log.error("%s", HeldBatch(id=batch.id, update=update).advice)
            return None
        if not self._commit(state, batch, update):
            return None
        watch.lap("commit")
        settle(home, self._settings)
        watch.lap("publish")
        home.versions.amend(update := update.model_copy(update={"step_seconds": watch.laps}))
        return update

    def _commit(self, state: State, batch: ClosedBatch, update: Update | None = None) -> bool:
        """An update gives way to a rollback that came meanwhile, which would undo it too."""
        home = self._home
        with home.transaction():
            if update and "rollback" in (c.action for c in home.commands.pending().values()):
                return False
            if batch.edit and batch.edit.purge:
                home.versions.drop(versions_to_purge(home, batch.edit), purge=True)
            home.commit(state, batch.id, update, image_changes(batch, home))
        if not update:
            home.sweep()
        return True
