"""The Prometheus metrics of one model on a node."""

import math
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from onceseen_edge.poller import Poller
from onceseen_protocol.models.flaws import FlawPrediction
from onceseen_protocol.models.runtime import Prediction

_SECONDS = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10)
_CONFIDENCES = (0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)


def counter(
    registry: CollectorRegistry, name: str, meaning: str, **labels: Sequence[object]
) -> Counter:
    """Given each label's values. A series that starts at 0 lets rate() see its first event."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    made = Counter(f"onceseen_{name}", meaning, list(labels), registry=registry)
    for values in product(*labels.values()):
        made.labels(*values)
    return made


class ModelMetrics(Collector):
    def __init__(self, poller: Poller) -> None:
        self._poller = poller
        self._release = version("onceseen")
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self._predictions = counter(
            self.registry,
            "predictions",
            "Answers given, by whether they were `known` or `unknown`.",
            verdict=["known", "unknown"],
        )
        self._parts = counter(
            self.registry,
            "inspected_parts",
            "For flaws, the parts inspected, by whether they were `good` or `flawed`.",
            verdict=["good", "flawed"],
        )
        self._duration = Histogram(
            "onceseen_prediction_duration_seconds",
            "The time from a photo's arrival to its answer.",
            buckets=_SECONDS,
            registry=self.registry,
        )
        self._confidence = Histogram(
            "onceseen_prediction_confidence_ratio",
            "The confidence of each answer.",
            buckets=_CONFIDENCES,
            registry=self.registry,
        )

    def count(self, prediction: Prediction, seconds: float) -> None:
        self._duration.observe(seconds)
        # A scene with nothing in it is no doubtful answer.
        if prediction.label:
            self._confidence.observe(prediction.confidence)
        self._predictions.labels("unknown" if prediction.unknown else "known").inc()
        if isinstance(prediction, FlawPrediction):
            self._parts.labels("flawed" if prediction.flawed else "good").inc()

    def collect(self) -> Iterator[Metric]:
        poller, follower = self._poller, self._poller.follower
        model = follower.model
        for name, meaning, value in [
            (
                "version",
                "The version being served, or 0 if there is none yet.",
                model.manifest.version if model else 0,
            ),
            ("pinned", "1 if the node is pinned to a version.", follower.pin is not None),
            ("sync_failing", "1 if the last attempt to follow the store failed.", poller.failing),
            (
                "last_sync_timestamp_seconds",
                "When the node last knew that it was up to date. It survives a restart, to "
                "within a minute.",
                poller.synced_at,
            ),
            (
                "cpu_fallback",
                "1 if the model runs on the CPU although `device` is `cuda` or ONNX Runtime is a "
                "GPU build.",
                follower.fell_back,
            ),
        ]:
            yield GaugeMetricFamily(f"onceseen_model_{name}", meaning, value)
        for name, meaning, value in [
            ("swaps", "How many times the node has switched to another version.", follower.swaps),
            (
                "refusals",
                "Versions that the store offered and the node could not take. Each counts once.",
                poller.refusals,
            ),
            ("sync_failures", "Failed attempts to follow the store.", poller.failures),
        ]:
            yield CounterMetricFamily(f"onceseen_model_{name}", meaning, value)
        budget = model.manifest.thresholds.reject_budget if model else None
        about = "The reject budget of the model being served."
        yield GaugeMetricFamily(
            "onceseen_model_reject_budget_ratio", about, math.nan if budget is None else budget
        )
        info = GaugeMetricFamily(
            "onceseen_node_info",
            "Its labels give the id of the model's home, the execution provider that really runs "
            "the encoder, and the release of Onceseen.",
            labels=["home", "provider", "release"],
        )
        facts = (model.manifest.home_id, model.encoder.provider) if model else ("", "")
        info.add_metric([*facts, self._release], 1)
        yield info
