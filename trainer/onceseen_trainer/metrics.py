"""The trainer's Prometheus metrics, read from its home at each scrape."""

import math
from collections.abc import Iterator
from pathlib import Path

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from onceseen_trainer.status import Status, read_status

# Class names come from producers, so the number of series must not follow them.
MAX_SERIES = 500


class HomeMetrics(Collector):
    def __init__(self, home: Path) -> None:
        self._home = home

    def collect(self) -> Iterator[Metric]:
        status = read_status(self._home)
        yield from _overall(status)
        yield from _by_class_and_batch(status)
        probe = GaugeMetricFamily(
            "onceseen_probe_info", "What accuracy and forgetting are measured on.", labels=["probe"]
        )
        probe.add_metric([status.probe or "none"], 1)
        yield probe
        records = CounterMetricFamily(
            "onceseen_records", "Image records read, by what became of them.", labels=["outcome"]
        )
        for outcome, count in status.records:
            records.add_metric([outcome], count)
        yield records


def _overall(status: Status) -> Iterator[Metric]:
    last = status.history[-1] if status.history else None
    seconds, made = (last.seconds, last.created_at.timestamp()) if last else (None, None)
    for name, meaning, value in [
        ("model_version", "The newest model version, or 0.", status.version),
        ("classes", "Classes learned.", len(status.classes)),
        ("accuracy_ratio", "Accuracy on the probe set.", status.accuracy),
        (
            "forgetting_ratio",
            "Mean drop of old classes from their best accuracy.",
            status.forgetting,
        ),
        (
            "average_incremental_accuracy_ratio",
            "Mean accuracy over all updates.",
            status.average_incremental_accuracy,
        ),
        ("waiting_images", "Images spooled and not yet learned.", status.waiting_images),
        ("kept_images", "Eval images kept as pixels.", status.kept_images),
        ("last_update_duration_seconds", "How long the newest update took.", seconds),
        (
            "last_update_timestamp_seconds",
            "When the newest version was made.",
            made,
        ),
    ]:
        yield GaugeMetricFamily(f"onceseen_{name}", meaning, _or_nan(value))


def _by_class_and_batch(status: Status) -> Iterator[Metric]:
    most_forgotten = sorted(status.classes, key=lambda known: -(known.forgetting or 0))[:MAX_SERIES]
    for figure in ("accuracy", "forgetting"):
        by_class = GaugeMetricFamily(
            f"onceseen_class_{figure}_ratio", f"The {figure} of one class.", labels=["class"]
        )
        for known in most_forgotten:
            by_class.add_metric([known.name], _or_nan(getattr(known, figure)))
        by_batch = GaugeMetricFamily(
            f"onceseen_batch_{figure}_ratio",
            f"The {figure} of the classes that one batch introduced.",
            labels=["batch", "version"],
        )
        for batch in status.batches[:MAX_SERIES]:
            by_batch.add_metric([batch.name, str(batch.version)], _or_nan(getattr(batch, figure)))
        yield from (by_class, by_batch)


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value
