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
            ("forgetting_budget_ratio", "The most to put up with.", budget),
            ("stream_lag_records", "Records in the streams that are not read yet.", lag),
            *_working(status),
        ]:
            yield _family(name, meaning, "", [(value,)])
        yield from _by_class_and_batch(status)
        yield from _labelled(status, self._release)


def has_stopped() -> Metric:
    """All that there is to say of a home that cannot be read, or whose trainer has stopped."""
    return _family("fault", "1 while a fault lasts.", "cause", [("stopped", 1)])


def _learning(status: Status) -> list[tuple[str, str, float | None]]:
    classes = status.classes
    lowest = min((known.accuracy for known in classes if known.accuracy is not None), default=None)
    drops = (known.forgetting for known in classes if known.forgetting is not None)
    unmeasured = sum(not (known.probe or known.paused) for known in classes)
    average = status.average_incremental_accuracy
    return [
        ("model_version", "The newest model version, or 0.", status.version),
        ("stable_version", "The version that was promoted last.", status.stable_version),
        ("classes", "Classes learned.", len(classes)),
        ("accuracy_ratio", "Accuracy on the probe set.", status.accuracy),
        ("map50_ratio", "For objects, mean average precision at half overlap.", status.map50),
        ("map_ratio", "For objects, mean average precision over overlaps.", status.map),
        ("count_error_objects", "How far a photo's count is out.", status.count_error),
        ("auroc_ratio", "For flaws, how well scores rank flawed parts above good.", status.auroc),
        ("missed_flaws_ratio", "The share of flawed parts that pass.", status.missed),
        ("false_alarms_ratio", "The share of good parts that are flagged.", status.false_alarms),
        ("products", "For flaws, the products that it tells apart.", len(status.products)),
        ("forgetting_ratio", "Mean drop of old classes from their best.", status.forgetting),
        ("forgetting_margin_ratio", "What chance could explain.", status.forgetting_margin),
        ("forgetting_images", "Images behind forgetting.", status.forgetting_images or 0),
        ("average_incremental_accuracy_ratio", "Mean accuracy over all updates.", average),
        ("worst_class_accuracy_ratio", "The lowest accuracy of any class.", lowest),
        ("worst_class_forgetting_ratio", "The largest drop of any.", max(drops, default=None)),
        ("probe_images", "Images in the probe set.", status.probe_images or 0),
        ("unmeasured_classes", "Classes with no probe.", unmeasured),
    ]


def _working(status: Status) -> list[tuple[str, str, float | None]]:
    last, success = status.history[-1] if status.history else None, status.last_success_at
    seconds, made = (last.seconds, last.created_at.timestamp()) if last else (None, None)
    gap = status.gaps[-1].found_at.timestamp() if status.gaps else None
    return [
        ("last_gap_timestamp_seconds", "When a stream last lost unread records.", gap),
        ("waiting_images", "Images spooled and not yet learned.", status.waiting_images),
        ("feedback_images", "Corrections that are being gathered.", status.feedback_images),
        ("update_held", "1 while the release gate holds an update.", status.held is not None),
        ("failed_batches", "Batches that are set aside.", len(status.failed)),
        ("unfinished_commands", "What was asked for and is not done.", len(status.unfinished)),
        ("sightings", "Unknown images that wait in the inbox.", status.sightings),
        ("kept_images", "Eval images kept as pixels.", status.kept_images),
        ("last_update_duration_seconds", "How long the newest update took.", seconds),
        ("last_update_timestamp_seconds", "When the newest version was made.", made),
        (
            "last_success_timestamp_seconds",
            "When it last dealt with a batch, or found nothing to do, and had no fault.",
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
    about = "The home's id and method, and the release of Onceseen."
    info = status.home_id, status.method or "", release, 1
    yield _family("trainer_info", about, "home method release", [info])
    about = "What accuracy and forgetting are measured on."
    yield _family("probe_info", about, "probe", [(status.probe or "none", 1)])
    about = "Image records read, by what became of them."
    yield _family("records", about, "outcome", status.records, True)
    last = status.history[-1] if status.history else None
    steps = [(step, last.step_seconds.get(step) if last else None) for step in get_args(Step)]
    yield _family("step_duration_seconds", "Each step of the newest update.", "step", steps)
    about = "What the release gate found in the held update, or else in the newest one."
    found = update.findings[:MAX_SERIES] if (update := status.held or last) else []
    findings = [(each.kind, each.label, each.rival, each.share) for each in found]
    yield _family("gate_finding_ratio", about, "kind class rival", findings)
    faults = [(cause, cause in status.faults) for cause in get_args(Cause)]
    yield _family("fault", "1 while a fault lasts.", "cause", faults)
    gaps = [(kind, status.gap_counts.get(kind, 0)) for kind in get_args(GapKind)]
    yield _family("stream_gaps", "Times that a stream lost unread records.", "kind", gaps, True)


def _by_class_and_batch(status: Status) -> Iterator[Metric]:
    for figure in ("accuracy", "forgetting"):
        classes = [(known.name, value) for known, value in _worst(status.classes, figure)]
        yield _family(f"class_{figure}_ratio", f"The {figure} of one class.", "class", classes)
        batches = [(b.name, b.version, value) for b, value in _worst(status.batches, figure)]
        about = f"The {figure} of the classes that one batch introduced."
        yield _family(f"batch_{figure}_ratio", about, "batch version", batches)
    looked_for = [known for known in status.classes if known.map is not None]
    for name, figure, about in [
        ("class_map_ratio", "map", "The average precision of one class, over overlaps."),
        (
            "class_count_error_objects",
            "count_error",
            "How far a photo's count of one class is out.",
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
