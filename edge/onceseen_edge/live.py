"""Measuring a model in use: how often feedback agrees with it, and what each camera shows.

Clients choose the labels' values, so the number of series is bounded."""

import threading
import time
import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from onceseen_edge.metrics import counter
from onceseen_protocol.images import Pixels
from onceseen_protocol.models.manifest import Manifest

MOST_VERSIONS, MOST_CLASSES, MOST_CAMERAS = 5, 100, 50
# Stands for all the values that came after the bound was reached.
OTHERS = "(others)"
_OUTCOMES = "right", "wrong"
# A picture is dark if nearly all of its middle is below this level.
_DARK_LEVEL = 40
_SAMPLED_SIDE = 112
# A client may send one picture again, as when it retries.
_REPEATS_TO_BE_FROZEN = 5


class _FirstOnes:
    def __init__(self, most: int) -> None:
        self._most, self._seen = most, set[str]()

    def __call__(self, value: str) -> str:
        if len(self._seen) < self._most:
            self._seen.add(value)
        return value if value in self._seen else OTHERS


@dataclass
class _Picture:
    checksum: int
    first_at: float
    last_at: float
    repeats: int = 0
    is_video: bool = False

    @property
    def frozen_seconds(self) -> float:
        """Video should never stop, while a till is silent between customers."""
        if self.is_video:
            return time.monotonic() - self.first_at
        return self.last_at - self.first_at if self.repeats >= _REPEATS_TO_BE_FROZEN else 0


class LiveMetrics(Collector):
    def __init__(self, model: str, registry: CollectorRegistry) -> None:
        self._model, self._changing = model, threading.Lock()
        self._versions: deque[tuple[str, int]] = deque()
        self._class, self._camera = _FirstOnes(MOST_CLASSES), _FirstOnes(MOST_CAMERAS)
        self._newest: dict[str, _Picture] = {}
        self._by_version, self._by_class, self._by_camera, self._pictures, self._sharpness = (
            counter(registry, name, meaning, **dict.fromkeys(["model", *labels.split()], ()))
            for name, meaning, labels in [
                (
                    "feedback",
                    "Answers that feedback found `right` or `wrong`, by version. The share that "
                    "is right is the live accuracy.",
                    "home version outcome",
                ),
                (
                    "class_feedback",
                    "Answers that feedback found `right` or `wrong`, by the true class.",
                    "class outcome",
                ),
                (
                    "camera_feedback",
                    "Answers that feedback found `right` or `wrong`, by camera.",
                    "camera outcome",
                ),
                (
                    "camera_pictures",
                    "Each camera's photos, by whether they were `dark`, or else `known` or "
                    "`unknown`.",
                    "camera kind",
                ),
                (
                    "camera_sharpness",
                    "The summed sharpness of a camera's photos that were not dark. The level "
                    "means nothing by itself, but a fall does.",
                    "camera",
                ),
            ]
        )
        registry.register(self)

    def expect(self, manifest: Manifest, label: str, camera: str) -> None:
        """Starts an answer's series at 0, so that Prometheus sees their first feedback."""
        self._add(manifest, label, camera, dict.fromkeys(_OUTCOMES, 0))

    def count(self, manifest: Manifest, label: str, camera: str, is_right: bool) -> None:
        self._add(manifest, label, camera, {"right": is_right, "wrong": not is_right})

    def _add(self, manifest: Manifest, label: str, camera: str, counts: dict[str, int]) -> None:
        model, version = self._model, (manifest.home_id, manifest.version)
        with self._changing:
            if version not in self._versions:
                self._versions.append(version)
            if len(self._versions) > MOST_VERSIONS:
                oldest = self._versions.popleft()
                for outcome in _OUTCOMES:
                    self._by_version.remove(model, *oldest, outcome)
            name = self._class(label) if label in manifest.labels else OTHERS
            for outcome, count in counts.items():
                self._by_version.labels(model, *version, outcome).inc(count)
                self._by_class.labels(model, name, outcome).inc(count)
                self._by_camera.labels(model, self._camera(camera), outcome).inc(count)

    def look_at(self, camera: str, pixels: Pixels, is_unknown: bool, is_video: bool) -> None:
        """Its middle, since a clock in a corner goes on ticking in a frozen picture."""
        (height, width), now = pixels.shape[:2], time.monotonic()
        step = max(min(height, width) // (2 * _SAMPLED_SIDE), 1)
        rows, columns = (slice(side // 4, side - side // 4, step) for side in (height, width))
        green = np.ascontiguousarray(pixels[rows, columns, 1], np.int16)
        is_dark = (green < _DARK_LEVEL).mean() > 0.95
        kind = "dark" if is_dark else "unknown" if is_unknown else "known"
        # Against the contrast, so that a change of light does not pass for blur.
        sharpness = np.abs(np.diff(green)).sum() / green.size / (green.std() + 1)
        # A black picture is always the same, and is reported as dark.
        checksum = zlib.crc32(green.data)
        with self._changing:
            camera = self._camera(camera)
            if not (last := self._newest.get(camera)) or last.checksum != checksum or is_dark:
                self._newest[camera] = _Picture(checksum, now, now, is_video=is_video)
            else:
                last.last_at, last.repeats = now, last.repeats + 1
        for each in ("known", "unknown", "dark"):
            self._pictures.labels(self._model, camera, each).inc(each == kind)
        self._sharpness.labels(self._model, camera).inc(0 if is_dark else sharpness)

    def collect(self) -> Iterator[Metric]:
        frozen = GaugeMetricFamily(
            "onceseen_camera_frozen_seconds",
            "How long the middle of a camera's picture has stayed exactly the same. For `watch`, "
            "that includes a video that has stopped.",
            labels=["model", "camera"],
        )
        for camera, picture in list(self._newest.items()):
            frozen.add_metric([self._model, camera], picture.frozen_seconds)
        yield frozen
