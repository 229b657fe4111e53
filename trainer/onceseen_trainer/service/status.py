"""What a home knows and how well, for people, programs and Prometheus."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from pathlib import Path

from pydantic import BaseModel, Field

from onceseen_protocol.boxes import Task
from onceseen_protocol.models.manifest import Metrics, ProbeKind, Product, Thresholds
from onceseen_protocol.text import counted, plain_name
from onceseen_trainer.evaluation.forgetting import comparable, summarise
from onceseen_trainer.evaluation.verdicts import cautions
from onceseen_trainer.home.batches import FailedBatch, HeldBatch
from onceseen_trainer.home.faults import Cause
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.images import SCENES
from onceseen_trainer.home.state import Update
from onceseen_trainer.home.streams import Gap, GapKind, SkippedRecord
from onceseen_trainer.learners.scores import KnownClass
from onceseen_trainer.pipeline.intake.turns import AWAITING_SECOND_CLASS, awaits_second_class
from onceseen_trainer.pipeline.mirror import is_mirrored
from onceseen_trainer.pipeline.publish import store_problem

_HISTORY_LENGTH = 100
_ENOUGH_IMAGES = 10
_GOOD_ENOUGH = 0.7


class ClassStatus(BaseModel):
    name: str
    images: int
    accuracy: float | None
    forgetting: float | None
    probe: ProbeKind | None
    probe_images: int
    forgetting_images: int = 0
    batch: str
    # The wrong answers on its probe images, and how often each was given.
    mistaken_for: dict[str, int] = Field(default_factory=dict)
    needs_photos: bool = False
    id: str = ""
    metadata: dict[str, str] = Field(default_factory=dict)
    aliases: list[str] = Field(default_factory=list)
    paused: bool = False
    # For objects, where `accuracy` is the first of these.
    map50: float | None = None
    map: float | None = None
    count_error: float | None = None


class BatchStatus(BaseModel):
    """The classes that a batch introduced, as they stand now."""

    name: str
    version: int
    classes: int
    accuracy: float | None
    forgetting: float | None
    probe: ProbeKind | None
    probe_images: int = 0


class RecordCounts(BaseModel):
    accepted: int = 0
    duplicate: int = 0
    conflict: int = 0
    unreadable: int = 0
    over_limit: int = 0

    def skipped_in_words(self) -> str | None:
        if not (self.duplicate or self.conflict or self.unreadable or self.over_limit):
            return None
        return (
            f"{self.duplicate:,} repeated, {self.conflict:,} in conflict, "
            f"{self.unreadable:,} unreadable"
        ) + (f", {self.over_limit:,} over the class limit" if self.over_limit else "")


class Status(Metrics):
    schema_version: int = 1
    # 0 until the first model is published.
    version: int = 0
    updated_at: datetime | None = None
    home_id: str = ""
    # When the trainer last dealt with a batch, or found nothing to do, and had no fault.
    last_success_at: datetime | None = None
    task: Task = "classes"
    # For flaws, the label of good parts, and the products that they are of.
    good: str | None = None
    products: tuple[Product, ...] = ()
    # Where there are too few photos to tell how well it inspects, in words.
    cautions: list[str] = Field(default_factory=list)
    method: str | None = None
    encoder: str | None = None
    classes: list[ClassStatus] = Field(default_factory=list)
    batches: list[BatchStatus] = Field(default_factory=list)
    history: list[Update]
    records: RecordCounts
    skipped: list[SkippedRecord]
    waiting_images: int
    # Corrections that are being gathered into lessons.
    feedback_images: int = 0
    # Why they wait, if not just for their batch to close.
    waiting_reason: str | None = None
    # Eval images whose pixels are kept, because the method still moves its encoder.
    kept_images: int = 0
    # Labels that have eval images and no training image, which often means a misspelling.
    eval_only_labels: list[str] = Field(default_factory=list)
    # Groups of class names that differ only in case, or in characters that do not show.
    similar_names: list[list[str]] = Field(default_factory=list)
    # What the release gate holds back, and the newest of those with its number.
    held_batches: list[HeldBatch] = Field(default_factory=list)
    held: Update | None = None
    held_batch: int | None = None
    failed: list[FailedBatch] = Field(default_factory=list)
    faults: dict[Cause, str] = Field(default_factory=dict)
    gaps: list[Gap] = Field(default_factory=list)
    gap_counts: dict[GapKind, int] = Field(default_factory=dict)
    restorable_versions: list[int] = Field(default_factory=list)
    kept_versions: list[int] = Field(default_factory=list)
    # The one that the nodes which are pinned to stable serve, once one was promoted.
    stable_version: int | None = None
    thresholds: Thresholds = Thresholds()
    # Images that nodes did not know, and that wait in the inbox.
    sightings: int = 0
    # What commands asked for and is not done yet, each in a few words.
    unfinished: list[str] = Field(default_factory=list)


def read_status(path: Path) -> Status:
    """It changes nothing, so it finishes nothing either."""
    with Home(path) as home:
        # Outside the transaction, which would hold the trainer up while files are read.
        faults, (_, queued) = _faults(home), home.queued()
        with home.transaction(write=False):
            return _status(home, faults, queued)


def _faults(home: Home) -> dict[Cause, str]:
    """Those of the stores are looked for now, since a process that was killed reported none."""
    faults, setup = home.faults.read(), home.setup()
    why_not_mended = faults.pop("store", "")
    if problem := store_problem(home):
        faults["store"] = f"{problem} {why_not_mended}".strip()
    location = setup.policy.get("publish_to") if setup else None
    if isinstance(location, str) and not is_mirrored(home, location):
        faults.setdefault(
            "publish",
            f"The copy to {location} is not finished. A running trainer finishes it by itself. "
            "Otherwise run 'onceseen train --once'.",
        )
    return faults


def _status(home: Home, faults: dict[Cause, str], queued: int) -> Status:
    state, setup, held = home.state(), home.setup(), home.batches.held()
    versions, names = home.versions.restorable(), [known.name for known in state.classes]
    manifest = release.manifest if (release := state.release) else None
    in_turn = filter(None, (batch.command for batch in home.batches.ready()))
    unfinished = [str(command) for command in (*in_turn, *home.commands.pending().values())]
    unlearned = state.probes.keys() - {*names, SCENES}
    waiting = home.batches.all()
    by_batch = groupby(comparable(state.classes), lambda known: known.first_version)
    return Status(
        **summarise(state.classes).model_dump(exclude={"average_incremental_accuracy"})
        | (manifest.metrics.of_the_task() if manifest else {}),
        cautions=cautions(manifest) if manifest else [],
        good=manifest and manifest.good,
        products=manifest.products if manifest else (),
        average_incremental_accuracy=manifest and manifest.metrics.average_incremental_accuracy,
        version=manifest.version if manifest else 0,
        updated_at=manifest.created_at if manifest else None,
        thresholds=manifest.thresholds if manifest else Thresholds(),
        home_id=home.id,
        last_success_at=home.last_success(),
        task=setup.learning.task if setup else "classes",
        method=setup.learning.method if setup else None,
        encoder=state.encoder.name if state.encoder else None,
        classes=class_statuses(state.classes),
        batches=[_batch_status(list(group)) for _, group in by_batch],
        history=home.versions.history(_HISTORY_LENGTH),
        records=RecordCounts(**home.streams.outcomes()),
        skipped=home.streams.skipped(),
        waiting_images=sum(batch.spooled for batch in waiting if not batch.is_gathering),
        feedback_images=sum(batch.spooled for batch in waiting if batch.is_gathering),
        stable_version=home.versions.stable(),
        waiting_reason=AWAITING_SECOND_CLASS if awaits_second_class(home) else None,
        kept_images=sum(p.images for p in state.probes.values() if p.form == "pixels"),
        # A kind of flaw is measured though it was never taught.
        eval_only_labels=sorted(unlearned) if not (manifest and manifest.good) else [],
        similar_names=_similar(names),
        held_batches=held,
        held=held[-1].update if held else None,
        held_batch=held[-1].id if held else None,
        failed=home.batches.failed(),
        faults=faults,
        gaps=home.streams.gaps(),
        gap_counts=home.streams.gap_counts(),
        restorable_versions=list(versions),
        kept_versions=[version for version, kept in versions.items() if kept],
        sightings=len(home.inbox),
        unfinished=unfinished
        + [f"learn {counted(queued, 'record')} from its queue"] * (queued > 0),
    )


def _similar(names: list[str]) -> list[list[str]]:
    def look(name: str) -> str:
        return plain_name(name).casefold()

    groups = (list(group) for _, group in groupby(sorted(names, key=look), look))
    return [group for group in groups if len(group) > 1]


def class_statuses(classes: Sequence[KnownClass]) -> list[ClassStatus]:
    return list(map(_class_status, comparable(classes)))


def _class_status(known: KnownClass) -> ClassStatus:
    metrics = summarise([known])
    return ClassStatus(
        **known.model_dump(include={"name", "images", "id", "metadata", "aliases", "paused"}),
        **metrics.model_dump(include={"accuracy", "forgetting", "probe", "map50", "map"}),
        count_error=known.score.count_error if known.score else None,
        probe_images=metrics.probe_images or 0,
        forgetting_images=metrics.forgetting_images or 0,
        batch=known.first_batch,
        mistaken_for=known.score.mistaken_for if known.score else {},
        needs_photos=known.images < _ENOUGH_IMAGES
        or (metrics.accuracy is not None and metrics.accuracy < _GOOD_ENOUGH),
    )


def _batch_status(classes: list[KnownClass]) -> BatchStatus:
    metrics = summarise(classes)
    return BatchStatus(
        name=classes[0].first_batch,
        version=classes[0].first_version,
        classes=len(classes),
        accuracy=metrics.accuracy,
        forgetting=metrics.forgetting,
        probe=metrics.probe,
        probe_images=metrics.probe_images or 0,
    )
