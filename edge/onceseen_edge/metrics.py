"""An edge node's Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from onceseen_edge.follower import Follower

_SECONDS = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10)


class EdgeMetrics(Collector):
    def __init__(self, follower: Follower) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._follower = follower
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self.predictions = Counter(
            "onceseen_predictions", "Images classified.", ["verdict"], registry=self.registry
        )
        self.refusals = Counter(
            "onceseen_refused_requests", "Requests refused.", ["code"], registry=self.registry
        )
        self.duration = Histogram(
            "onceseen_prediction_duration_seconds",
            "Time from an image's arrival to its answer.",
            buckets=_SECONDS,
            registry=self.registry,
        )
        # A series that starts at 0 lets rate() see its first event.
        for verdict in ("known", "unknown"):
            self.predictions.labels(verdict)
        for code in (400, 408, 413, 415, 503):
            self.refusals.labels(code)

    def collect(self) -> Iterator[Metric]:
        follower = self._follower
        version = follower.model.manifest.version if follower.model else 0
        yield GaugeMetricFamily(
            "onceseen_model_version", "The version being served, or 0.", version
        )
        yield GaugeMetricFamily(
            "onceseen_model_sync_failing",
            "1 while the node cannot take what its store offers.",
            follower.failing,
        )
        yield CounterMetricFamily("onceseen_model_swaps", "Versions swapped in.", follower.swaps)
        yield CounterMetricFamily(
            "onceseen_model_sync_failures",
            "Failed attempts to follow the store.",
            follower.failures,
        )
