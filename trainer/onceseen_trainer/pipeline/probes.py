"""Choosing what each class is measured on. The lowest hashes win, whatever order they came in."""

from collections.abc import Collection, Mapping
from typing import Literal

import numpy as np
from safetensors.numpy import load, save

from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.encoders.embedder import Embedder
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.images import SCENES
from onceseen_trainer.home.parts import Rows
from onceseen_trainer.home.spool import SpooledImages
from onceseen_trainer.home.state import Probe
from onceseen_trainer.learners.scores import ClassProbeKind

HELD_OUT_IMAGES = 5
# Each takes megabytes.
MOST_SCENES = 40

Form = Literal["embeddings", "pixels"]


class ProbeSet:
    """`cap` is the most eval images that a class keeps."""

    def __init__(self, blobs: Blobs, probes: Mapping[str, Probe], cap: int = 0) -> None:
        self._blobs = blobs
        self.probes = dict(probes)
        self.cap = cap

    def most(self, label: str, kind: ClassProbeKind) -> int:
        if label == SCENES:
            return min(self.cap, MOST_SCENES)
        return self.cap if kind == "eval" else HELD_OUT_IMAGES

    def contenders(self, images: SpooledImages, alone: bool) -> SpooledImages:
        """The eval images that will get a place, so that no time goes on embedding the others.
        A lesson takes those that would get one `alone`, since earlier ones may be undone."""
        chosen: list[int] = []
        for label, rows in images.rows_by_label().items():
            rivals = {} if alone else self._load(label, "eval")
            hashes = sorted([*rivals, *(images.hashes[row] for row in rows)])
            highest = hashes[: self.most(label, "eval")][-1]
            chosen += [row for row in rows if images.hashes[row] <= highest]
        return images.only(chosen)

    def add(self, label: str, kind: ClassProbeKind, rows: Rows, form: Form = "embeddings") -> None:
        """Eval images take the place of held-out ones."""
        has_better = kind == "held_out" and label in self.probes and self.probes[label].kind != kind
        if rows and not has_better:
            merged = (before := self._load(label, kind)) | rows
            if (chosen := sorted(merged)[: self.most(label, kind)]) != list(before):
                self._save(label, kind, form, {digest: merged[digest] for digest in chosen})

    def absorb(self, other: "ProbeSet") -> None:
        for label, probe in other.probes.items():
            self.add(label, probe.kind, other._load(label, probe.kind))

    def remove(self, label: str, hashes: Collection[bytes]) -> None:
        if probe := self.probes.get(label):
            rows = self._load(label, probe.kind)
            del self.probes[label]
            self.add(label, probe.kind, {d: row for d, row in rows.items() if d not in hashes})

    def replace_pixels(self, embedder: Embedder) -> None:
        """Once the encoder is frozen, no image needs to be kept."""
        for label, probe in self.probes.items():
            if probe.form == "pixels":
                kept = self._load(label, probe.kind)
                embedded = dict(zip(kept, embedder.each(kept.values()), strict=True))
                self._save(label, probe.kind, "embeddings", embedded)

    def move(self, label: str, into: str | None) -> None:
        """As if its images had come under the other label, or not at all."""
        if probe := self.probes.get(label):
            if into:
                self.add(into, probe.kind, self._load(label, probe.kind), probe.form)
            del self.probes[label]

    def embeddings(self, label: str, embedder: Embedder, most: int | None = None) -> Floats:
        probe = self.probes[label]
        rows = list(self._load(label, probe.kind).values())[:most]
        return np.stack(list(embedder.each(rows) if probe.form == "pixels" else rows))

    def eval_rows(self, label: str) -> Rows:
        return self._load(label, "eval")

    def hashes(self, label: str) -> set[bytes]:
        """Of its eval images."""
        return set(self._load(label, "eval"))

    def _load(self, label: str, kind: ClassProbeKind) -> Rows:
        probe = self.probes.get(label)
        if probe is None or probe.kind != kind:
            return {}
        tensors = load(self._blobs.read(probe.file))
        return dict(zip(map(bytes, tensors["hashes"]), tensors[probe.form], strict=True))

    def _save(self, label: str, kind: ClassProbeKind, form: Form, rows: Rows) -> None:
        hashes = np.stack([np.frombuffer(digest, np.uint8) for digest in rows])
        file = self._blobs.add(save({"hashes": hashes, form: np.stack(list(rows.values()))}))
        self.probes[label] = Probe(kind=kind, form=form, images=len(rows), file=file)
