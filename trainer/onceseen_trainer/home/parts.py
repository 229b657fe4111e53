"""A lesson's file: a zip with one part for each label, so that no step needs all of it at once."""

import zipfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.state import Lesson
from onceseen_trainer.learners.banks import Bank
from onceseen_trainer.learners.scores import ClassProbeKind
from onceseen_trainer.learners.statistics import Statistics

# Embeddings or pixels, by their images' hashes.
Rows = dict[bytes, NDArray[Any]]

_KINDS: tuple[ClassProbeKind, ...] = "eval", "held_out"


class LostLessonError(OnceseenError):
    """The model does without the file, so this stops only what needs that lesson."""


@dataclass(frozen=True)
class Part:
    """What one lesson holds of one label."""

    # None if it has only eval images.
    statistics: Statistics | Bank | None = None
    # Its candidates for the class's probe.
    probes: dict[ClassProbeKind, Rows] = field(default_factory=dict)
    # Of altered copies of its images, if the home had too few probes to set a threshold.
    altered: Floats | None = None
    # For objects, the sums that the finder is solved from. The first is a count.
    tally: Floats | None = None

    def __bool__(self) -> bool:
        return bool(self.statistics or self.probes.get("eval") or self.tally is not None)

    def plus(self, other: "Part") -> "Part":
        own, more = self.statistics, cast(Any, other.statistics)
        probes = {kind: self.probes.get(kind, {}) | other.probes.get(kind, {}) for kind in _KINDS}
        altered = other.altered if self.altered is None else self.altered
        tally = added(self.tally, other.tally)
        return Part(own.plus(more) if own and more else own or more, probes, altered, tally)

    def minus(self, leaving: "Part", hashes: Collection[bytes]) -> "Part":
        """The altered copies go too, since any of them may be of those images."""
        images = cast(Any, leaving.statistics)
        rest = self.statistics.plus(images, -1) if self.statistics and images else self.statistics
        probes = {
            kind: {digest: row for digest, row in rows.items() if digest not in hashes}
            for kind, rows in self.probes.items()
        }
        return Part(rest, probes, None, added(self.tally, leaving.tally, -1))


def added(tally: Floats | None, more: Floats | None, sign: int = 1) -> Floats | None:
    """None once it counts nothing, so that no rounding is left behind."""
    if more is None:
        return tally
    total: Floats = sign * more if tally is None else tally + sign * more
    return total if total[0] else None


def write_lesson(blobs: Blobs, number: int, parts: Iterable[tuple[str, Part]]) -> Lesson | None:
    """None if nothing is in it."""
    labels: list[str] = []
    with zipfile.ZipFile(path := blobs.draft_path(), "w") as archive:
        for label, part in parts:
            if part:
                archive.writestr(zipfile.ZipInfo(str(len(labels))), _packed(part))
                labels.append(label)
    return Lesson(id=number, file=blobs.add_draft(path), labels=labels) if labels else None


def read_lesson(
    blobs: Blobs, lesson: Lesson, only: Collection[str] | None = None
) -> Iterator[tuple[str, Part]]:
    """After a merge, several parts may have one label. Zip checks each part as it is read."""
    path = blobs.folder / lesson.file.sha256
    wanted = [each for each in enumerate(lesson.labels) if only is None or each[1] in only]
    if not wanted:
        return
    try:
        with zipfile.ZipFile(path) as archive:
            for place, label in wanted:
                yield label, _unpacked(archive.read(str(place)))
    except (FileNotFoundError, zipfile.BadZipFile, KeyError):
        raise LostLessonError(
            f"Lesson {lesson.id}'s file {path} is {'damaged' if path.exists() else 'missing'}. "
            "Copy it back from a backup. Without it, the lesson stays in the model as it is."
        ) from None


def _packed(part: Part) -> bytes:
    tensors = part.statistics.tensors() if part.statistics else {}
    for kind, rows in part.probes.items():
        if rows:
            tensors[kind] = np.stack(list(rows.values()))
            tensors[f"{kind}.hashes"] = np.stack([np.frombuffer(each, np.uint8) for each in rows])
    extras = {"altered": part.altered, "tally": part.tally}
    tensors |= {name: each for name, each in extras.items() if each is not None}
    return bytes(save({name: np.asarray(each, order="C") for name, each in tensors.items()}))


def _unpacked(data: bytes) -> Part:
    found = load(data)
    probes = {
        kind: dict(zip(map(bytes, found[f"{kind}.hashes"]), found[kind], strict=True))
        for kind in _KINDS
        if kind in found
    }
    statistics = Statistics.from_tensors(found) or Bank.from_tensors(found)
    return Part(statistics, probes, found.get("altered"), found.get("tally"))
