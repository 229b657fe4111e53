"""The trainer's Prometheus metrics, read from its home at each scrape."""

import math
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from typing import Any, TypeVar, get_args

from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from onceseen_trainer.home.faults import Cause
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.streams import GapKind
from onceseen_trainer.pipeline.policy import with_policy
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.pipeline.stopwatch import Step
from onceseen_trainer.service.lag import Lag
from onceseen_trainer.service.status import BatchStatus, ClassStatus, Status, read_status

# Class names come from producers, so the number of series must not follow them.
MAX_SERIES = 500
_FAULT = (
    "1 while a fault lasts. Its cause is `storage`, `damage`, `stream`, `unknowns`, `publish`, a "
    "full `spool`, a `store` that does not match the home, or one of several models that has "
    "`stopped`."
)

Scored = TypeVar("Scored", ClassStatus, BatchStatus)


class HomeMetrics(Collector):
    def __init__(self, settings: TrainerSettings) -> None:
        self._settings = settings
        self._lag = Lag(settings.home, settings)
        self._release = version("onceseen")
        self.registry = CollectorRegistry()
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        lag, status = self._lag.records(), read_status(self._settings.home)
        with Home(self._settings.home) as home:
            budget = with_policy(self._settings, home.setup()).forgetting_budget
        for name, meaning, value in [
            *_learning(status),
            ("forgetting_budget_ratio", "The setting `forgetting_budget`.", budget),
            (
                "stream_lag_records",
                "Records in the stream and the home's own queue that are not read yet. It is NaN "
                "while the broker cannot be reached.",
                lag,
            ),
            *_working(status),
        ]:
            yield _family(name, meaning, "", [(value,)])
        yield from _by_class_and_batch(status)
        yield from _labelled(status, self._release)


def has_stopped() -> Metric:
    """All that there is to say of a home that cannot be read, or whose trainer has stopped."""
    return _family("fault", _FAULT, "cause", [("stopped", 1)])


def _learning(status: Status) -> list[tuple[str, str, float | None]]:
    classes = status.classes
    lowest = min((known.accuracy for known in classes if known.accuracy is not None), default=None)
    drops = (known.forgetting for known in classes if known.forgetting is not None)
    unmeasured = sum(not (known.probe or known.paused) for known in classes)
    average = status.average_incremental_accuracy
    return [
        ("model_version", "The newest version, or 0 if there is none yet.", status.version),
        ("stable_version", "The version that was promoted last.", status.stable_version),
        ("classes", "How many classes the model has learned.", len(classes)),
        ("accuracy_ratio", "The accuracy over all probe photos.", status.accuracy),
        (
            "map50_ratio",
            "For objects, the mAP50. Where it is measured, every accuracy here is an mAP50.",
            status.map50,
        ),
        (
            "map_ratio",
            "For objects, the mean average precision (mAP) over a range of overlaps.",
            status.map,
        ),
        ("count_error_objects", "For objects, how far a photo's count is out.", status.count_error),
        ("auroc_ratio", "For flaws, the AUROC of flawed parts against good ones.", status.auroc),
        ("missed_flaws_ratio", "For flaws, the share of flawed parts that pass.", status.missed),
        (
            "false_alarms_ratio",
            "For flaws, the share of good parts called flawed.",
            status.false_alarms,
        ),
        ("products", "For flaws, how many products the model tells apart.", len(status.products)),
        (
            "forgetting_ratio",
            "The mean forgetting of the classes that were measured before.",
            status.forgetting,
        ),
        (
            "forgetting_margin_ratio",
            "How much of the forgetting chance could explain, on so few photos. The alert "
            "subtracts this first.",
            status.forgetting_margin,
        ),
        (
            "forgetting_images",
            "How many photos the forgetting was measured on.",
            status.forgetting_images or 0,
        ),
        (
            "average_incremental_accuracy_ratio",
            "The mean accuracy of all the updates that were measured on the present kind of probe.",
            average,
        ),
        ("worst_class_accuracy_ratio", "The lowest accuracy of any class.", lowest),
        (
            "worst_class_forgetting_ratio",
            "The highest forgetting of any class.",
            max(drops, default=None),
        ),
        ("probe_images", "How many photos the probe has.", status.probe_images or 0),
        ("unmeasured_classes", "Classes that have no probe photos.", unmeasured),
    ]


def _working(status: Status) -> list[tuple[str, str, float | None]]:
    last, success = status.history[-1] if status.history else None, status.last_success_at
    seconds, made = (last.seconds, last.created_at.timestamp()) if last else (None, None)
    gap = status.gaps[-1].found_at.timestamp() if status.gaps else None
    return [
        ("last_gap_timestamp_seconds", "When a stream last lost unread records.", gap),
        ("waiting_images", "Photos that wait in the spool to be learned.", status.waiting_images),
        (
            "feedback_images",
            "Corrections that are being gathered into lessons.",
            status.feedback_images,
        ),
        ("update_held", "1 while the release gate holds any lesson back.", status.held is not None),
        ("failed_batches", "Lessons that failed and are set aside.", len(status.failed)),
        (
            "unfinished_commands",
            "Decisions, edits and named inbox groups that are not carried out yet. Any unread "
            "records in the home's own queue count as one.",
            len(status.unfinished),
        ),
        ("sightings", "Photos that wait in the inbox.", status.sightings),
        (
            "kept_images",
            "Eval photos that the home keeps as pixels. With `prototype` it is always 0.",
            status.kept_images,
        ),
        (
            "last_update_duration_seconds",
            "How long the newest update took, up to the release gate.",
            seconds,
        ),
        ("last_update_timestamp_seconds", "When the newest version was made.", made),
        (
            "last_success_timestamp_seconds",
            "When the trainer last dealt with a lesson, or found nothing to do, and had no fault.",
            success.timestamp() if success else None,
        ),
    ]


def _family(
    name: str, meaning: str, labels: str, series: Iterable[Sequence[Any]], is_counter: bool = False
) -> Metric:
    """A series is the labels' values, and then its own."""
    kind = CounterMetricFamily if is_counter else GaugeMetricFamily
    family = kind(f"onceseen_{name}", meaning, labels=labels.split())
    for *values, value in series:
        family.add_metric(list(map(str, values)), _or_nan(value))
    return family


def _labelled(status: Status, release: str) -> Iterator[Metric]:
    about = "Its labels give the home's id, its method, and the release of Onceseen."
    info = status.home_id, status.method or "", release, 1
    yield _family("trainer_info", about, "home method release", [info])
    about = "Its label says what the probe is made of: `eval`, `held_out`, `mixed` or `none`."
    yield _family("probe_info", about, "probe", [(status.probe or "none", 1)])
    about = "Records of photos that were read, by what became of them."
    yield _family("records", about, "outcome", status.records, True)
    last = status.history[-1] if status.history else None
    steps = [(step, last.step_seconds.get(step) if last else None) for step in get_args(Step)]
    about = (
        "How long each step of the newest update took. The steps are `learn`, which includes "
        "embedding, `export`, `evaluate`, `check`, `gate`, `commit` and `publish`."
    )
    yield _family("step_duration_seconds", about, "step", steps)
    about = (
        "What the release gate found in the newest lesson that is held back, or else in the newest "
        "update. The value is the share of the class's photos that the finding concerns."
    )
    found = update.findings[:MAX_SERIES] if (update := status.held or last) else []
    findings = [(each.kind, each.label, each.rival, each.share) for each in found]
    yield _family("gate_finding_ratio", about, "kind class rival", findings)
    faults = [(cause, cause in status.faults) for cause in get_args(Cause)]
    yield _family("fault", _FAULT, "cause", faults)
    gaps = [(kind, status.gap_counts.get(kind, 0)) for kind in get_args(GapKind)]
    about = "Times that unread records were lost, as they `expired` or the stream was `recreated`."
    yield _family("stream_gaps", about, "kind", gaps, True)


def _by_class_and_batch(status: Status) -> Iterator[Metric]:
    for figure in ("accuracy", "forgetting"):
        classes = [(known.name, value) for known, value in _worst(status.classes, figure)]
        yield _family(f"class_{figure}_ratio", f"The {figure} of one class.", "class", classes)
        batches = [(b.name, b.version, value) for b, value in _worst(status.batches, figure)]
        about = f"The {figure} of the classes that one lesson introduced."
        yield _family(f"batch_{figure}_ratio", about, "batch version", batches)
    looked_for = [known for known in status.classes if known.map is not None]
    for name, figure, about in [
        ("class_map_ratio", "map", "For objects, the mAP of one class."),
        (
            "class_count_error_objects",
            "count_error",
            "For objects, how far a photo's count of one class is out.",
        ),
    ]:
        yield _family(name, about, "class", [(k.name, v) for k, v in _worst(looked_for, figure)])


def _worst(scored: Sequence[Scored], figure: str) -> list[tuple[Scored, float]]:
    """Worst first, and the unmeasured last."""
    sign = 1 if figure in ("accuracy", "map") else -1
    pairs = [(each, _or_nan(getattr(each, figure))) for each in scored]
    pairs.sort(key=lambda pair: math.inf if math.isnan(pair[1]) else sign * pair[1])
    return pairs[:MAX_SERIES]


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value
