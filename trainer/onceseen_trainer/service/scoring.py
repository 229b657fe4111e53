"""Scoring a store's model, and the versions before it, on labelled photos."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from onceseen_protocol.boxes import Box, overlaps
from onceseen_protocol.datasets import DataSet
from onceseen_protocol.datasets.photos import Example
from onceseen_protocol.datasets.summary import log_summary
from onceseen_protocol.errors import BadImageError, DamagedFileError, OnceseenError
from onceseen_protocol.images.views import Framing, View, views_of
from onceseen_protocol.models.flaws import UNKNOWN, FlawModel, with_look
from onceseen_protocol.models.loading import model_of
from onceseen_protocol.models.manifest import Manifest
from onceseen_protocol.models.objects import PRESENT, SceneModel
from onceseen_protocol.models.runtime import Floats, Model, OnnxHead
from onceseen_protocol.models.store import Store, file_name, read_file, read_release
from onceseen_protocol.parallel import map_in_threads
from onceseen_protocol.progress import log, track
from onceseen_protocol.text import Spellings, a_few, counted, natural_key
from onceseen_trainer.evaluation.detection import Scene, score_scenes
from onceseen_trainer.evaluation.forgetting import score_class
from onceseen_trainer.evaluation.measures import Measures, compute_measures
from onceseen_trainer.evaluation.verdicts import Verdict, on_parts, score_verdicts
from onceseen_trainer.learners.scores import KnownClass, Score

_VERSIONS_SCORED = 100
# For objects and flaws, each version has far more to do for each photo.
_LARGE_VERSIONS_SCORED = 10

Kind = TypeVar("Kind", bound=Model)
Found = TypeVar("Found")


class UnlearnedLabel(BaseModel):
    name: str
    images: int
    called_unknown: int


class Evaluation(Measures):
    """The versions take the place of tasks."""

    schema_version: int = 1
    versions: list[int]
    images: int
    unreadable: int
    balanced_accuracy: float | None
    called_unknown: int
    unlearned: list[UnlearnedLabel]


def test_part(data: DataSet, folder: Path) -> list[Example]:
    tests = [each for each in data.without_validation() if each.split == "eval"]
    if not tests and any(photo.part == "training" for photo in data.photos):
        raise OnceseenError(
            f"{folder} has no labelled test photos. To score its training photos, which flatters a "
            "model that learned them, give --split train."
        )
    return tests or data.examples


def evaluate(
    model: Model, store: Store, data: DataSet, photos: Sequence[Example], threads: int
) -> Evaluation:
    labels = model.manifest.labels
    names = {alias: name for name, c in model.manifest.classes.items() for alias in c.aliases}
    spellings = Spellings(names := names | {label: label for label in labels})

    def meant(label: str) -> str:
        return names.get(spelled := spellings.meant(label), spelled)

    if not isinstance(model, FlawModel):
        _check_overlap(labels, {meant(label) for photo in photos for label in photo.labels})
    log_summary(data)
    if len(photos) < len(data.examples):
        log.info("Using the %s of %d.", counted(len(photos), "test photo"), len(data.examples))
    manifests = [*reversed(list(_earlier_versions(store, model.manifest))), model.manifest]
    scoring = {"classes": _of_classes, "objects": _of_scenes, "flaws": _of_parts}
    return scoring[model.manifest.task](model, store, manifests, data, photos, meant, threads)


def _latest(
    kind: type[Kind], model: Model, store: Store, manifests: Sequence[Manifest]
) -> list[Kind]:
    loaded = (
        model_of(manifest, model.encoder, lambda file: b"".join(read_file(store, file)))
        for manifest in manifests[-_LARGE_VERSIONS_SCORED:]
    )
    return [each for each in loaded if isinstance(each, kind)]


def _look_at(
    model: Model,
    data: DataSet,
    photos: Sequence[Example],
    threads: int,
    use: Callable[[list[View], list[Floats]], Found],
) -> Iterator[tuple[Example, Found]]:
    """Each photo that can be read, with what is made of its views and their embeddings."""

    def attempt(photo: Example) -> Found | BadImageError:
        try:
            views = views_of(data.read(photo), model.manifest.preprocessing)
        except BadImageError as error:
            return error
        return use(views, [model.encoder.embed(view.pixels) for view in views])

    results = track(map_in_threads(attempt, photos, threads), "Scoring", len(photos))
    for photo, result in zip(photos, results, strict=True):
        if isinstance(result, BadImageError):
            log.warning("Skipped %s: %s", data.source(photo), result)
        else:
            yield photo, result


def _of_parts(
    model: Model,
    store: Store,
    manifests: Sequence[Manifest],
    data: DataSet,
    photos: Sequence[Example],
    meant: Callable[[str], str],
    threads: int,
) -> Evaluation:
    """Every kind of flaw counts, whether it was taught or not."""
    models, good = _latest(FlawModel, model, store, manifests), model.manifest.good or ""

    def judged(_: list[View], grids: list[Floats]) -> list[Verdict]:
        answers = (each.inspect(with_look(grids))[0] for each in models)
        return [Verdict(each.flaw_score, each.label) for each in answers]

    by_version: list[dict[str, list[Verdict]]] = [defaultdict(list) for _ in models]
    for photo, verdicts in _look_at(model, data, photos, threads, judged):
        for found, verdict in zip(by_version, verdicts, strict=True):
            found[meant(photo.label)].append(verdict)
    if not (last := dict(by_version[-1])):
        raise OnceseenError("No photo could be read.")
    scores = [{n: score_verdicts({n: f[n]}, good, "eval") for n in last} for f in by_version]
    labelled = (each.manifest.model_copy(update={"labels": list(last)}) for each in models)
    measures = compute_measures(map(_as_classes, labelled, scores), forgetting_by="class")
    flawed = (each for label, own in last.items() if label != good for each in own)
    return Evaluation(
        **dict(measures) | on_parts(last.get(good, ()), flawed).of_the_task(),
        versions=[each.manifest.version for each in models],
        images=(images := sum(map(len, last.values()))),
        unreadable=len(photos) - images,
        balanced_accuracy=fmean(score.accuracy for score in scores[-1].values()),
        called_unknown=sum(each.label == UNKNOWN for own in last.values() for each in own),
        unlearned=[],
    )


def _of_scenes(
    model: Model,
    store: Store,
    manifests: Sequence[Manifest],
    data: DataSet,
    photos: Sequence[Example],
    meant: Callable[[str], str],
    threads: int,
) -> Evaluation:
    if not (photos := [photo for photo in photos if not photo.label]):
        raise OnceseenError("This model finds objects, so it is scored on photos with boxes.")
    models = _latest(SceneModel, model, store, manifests)
    manifests, crop = (
        [each.manifest for each in models],
        Framing(core=model.manifest.preprocessing.box),
    )
    scenes: list[list[Scene]] = [[] for _ in models]
    for photo, proposals in _look_at(
        model, data, photos, threads, lambda *seen: [each.propose(*seen) for each in models]
    ):
        in_view = [Box(meant(b.label), b.edges) for b in photo.photo.boxes if crop.owns(b.edges)[0]]
        for own, proposed in zip(scenes, proposals, strict=True):
            own.append(Scene(in_view, proposed))
    scores = [score_scenes(s, m.labels, True) for s, m in zip(scenes, manifests, strict=True)]
    if not scores[-1].by_class:
        raise OnceseenError("No photo of a class that the model knows could be read.")
    by_version = (_as_classes(m, s.by_class) for m, s in zip(manifests, scores, strict=True))
    measures = compute_measures(by_version, forgetting_by="class")
    boxes, unknown = Counter[str](), Counter[str]()
    limit = model.manifest.thresholds.least_familiarity
    for truths, found in scenes[-1]:
        is_unknown = (found.presence >= PRESENT) & (found.familiarity < limit)
        overlap = overlaps([box.edges for box in truths], found.boxes[is_unknown])
        boxes.update(box.label for box in truths)
        unknown.update(
            box.label for box, row in zip(truths, overlap, strict=True) if any(row >= 0.5)
        )
    return Evaluation(
        **dict(measures) | {"count_error": scores[-1].count_error},
        versions=[manifest.version for manifest in manifests],
        images=len(scenes[-1]),
        unreadable=len(photos) - len(scenes[-1]),
        balanced_accuracy=measures.map50,
        **_unknowns(model.manifest.labels, boxes, unknown),
    )


def _of_classes(
    model: Model,
    store: Store,
    manifests: Sequence[Manifest],
    data: DataSet,
    photos: Sequence[Example],
    meant: Callable[[str], str],
    threads: int,
) -> Evaluation:
    labels, photos = model.manifest.labels, [replace(p, label=meant(p.label)) for p in photos]
    embeddings = _embed(model, data, photos, threads)
    if embeddings.keys().isdisjoint(labels):
        raise OnceseenError("No photo of a class that the model knows could be read.")
    measures = compute_measures(_scores(store, manifests, embeddings), forgetting_by="class")
    unknown = {
        label: sum(model.judge(row).unknown for row in rows) for label, rows in embeddings.items()
    }
    by_class = [known.correct / known.total for known in measures.classes if known.total]
    return Evaluation(
        **dict(measures),
        versions=[manifest.version for manifest in manifests],
        images=sum(len(embeddings.get(label, ())) for label in labels),
        unreadable=len(photos) - sum(map(len, embeddings.values())),
        balanced_accuracy=fmean(by_class) if by_class else None,
        **_unknowns(labels, {label: len(rows) for label, rows in embeddings.items()}, unknown),
    )


def _unknowns(
    labels: Sequence[str], given: Mapping[str, int], unknown: Mapping[str, int]
) -> dict[str, Any]:
    return {
        "called_unknown": sum(unknown.get(label, 0) for label in labels),
        "unlearned": [
            UnlearnedLabel(name=name, images=given[name], called_unknown=unknown.get(name, 0))
            for name in sorted(given.keys() - labels, key=natural_key)
        ],
    }


def _check_overlap(known: Sequence[str], given: set[str]) -> None:
    if given.isdisjoint(known):
        raise OnceseenError(
            f"The model knows none of these classes: {a_few(sorted(given, key=natural_key))}. "
            f"Name the folders as it names its own: {a_few(known)}."
        )


def _embed(
    model: Model, data: DataSet, photos: Sequence[Example], threads: int
) -> dict[str, Floats]:
    rows = defaultdict(list)
    for photo, embedding in _look_at(model, data, photos, threads, lambda _, each: each[0]):
        rows[photo.label].append(embedding)
    return {label: np.stack(rows.pop(label)) for label in list(rows)}


def _earlier_versions(store: Store, current: Manifest) -> Iterator[Manifest]:
    """Newest first, for as long as the same embeddings serve and no class was edited."""
    manifest = current
    for _ in range(_VERSIONS_SCORED - 1):
        later = manifest.labels
        try:
            manifest = read_release(store, manifest.parent_version).manifest
            for file in manifest.learned_files:
                next(store.chunks(file_name(file)), None)
        except (DamagedFileError, FileNotFoundError):
            return
        if (manifest.home_id, manifest.encoder) != (current.home_id, current.encoder):
            return
        if manifest.labels != later[: len(manifest.labels)]:
            return
        yield manifest


def _scores(
    store: Store, manifests: Sequence[Manifest], embeddings: Mapping[str, Floats]
) -> Iterator[list[KnownClass]]:
    for manifest in manifests:
        head, labels = OnnxHead(b"".join(read_file(store, manifest.head))), manifest.labels
        # A model of one class cannot be wrong, so it has no accuracy.
        scores = {
            label: score_class(label, "eval", head.run(embeddings[label])[0], labels)
            for label in (embeddings.keys() & labels if len(labels) > 1 else ())
        }
        yield _as_classes(manifest, scores)


def _as_classes(manifest: Manifest, scores: Mapping[str, Score]) -> list[KnownClass]:
    new = KnownClass(name="", images=0, first_version=manifest.version, first_batch="")
    return [new.model_copy(update={"name": n, "score": scores.get(n)}) for n in manifest.labels]
