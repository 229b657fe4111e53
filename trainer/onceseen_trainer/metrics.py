"""The trainer's Prometheus metrics, read from its home at each scrape."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from onceseen_trainer.home.faults import Cause
from onceseen_trainer.intake.gaps import GapKind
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
        yield from _troubles(status)


def _troubles(status: Status) -> Iterator[Metric]:
    findings = GaugeMetricFamily(
        "onceseen_gate_finding_ratio",
        "What the release gate found in the held update, or else in the newest one.",
        labels=["kind", "class", "rival"],
    )
    update = status.held or (status.history[-1] if status.history else None)
    for finding in update.findings[:MAX_SERIES] if update else ():
        findings.add_metric([finding.kind, finding.label, finding.rival], finding.share)
    faults = GaugeMetricFamily("onceseen_fault", "1 while the trainer is stuck.", labels=["cause"])
    for cause in get_args(Cause):
        faults.add_metric([cause], cause in status.faults)
    gaps = CounterMetricFamily(
        "onceseen_stream_gaps", "Times that a stream lost unread records.", labels=["kind"]
    )
    for kind in get_args(GapKind):
        gaps.add_metric([kind], status.gap_counts.get(kind, 0))
    yield from (findings, faults, gaps)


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
        ("update_held", "1 while the release gate holds an update.", status.held is not None),
        ("failed_batches", "Batches that are set aside.", len(status.failed)),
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
