"""Running a model that finds objects: a finder proposes boxes, and the head names each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from onceseen_protocol.boxes import DECIMALS, MAX_BOXES, Edges
from onceseen_protocol.images.views import Framing, View
from onceseen_protocol.models.providers import open_session
from onceseen_protocol.models.runtime import (
    Floats,
    Model,
    OnnxHead,
    Prediction,
    caption,
    refuse_external_data,
)

# A proposal with less presence than this is left out of an answer.
PRESENT = 0.5


@dataclass(frozen=True)
class FoundObject:
    label: str
    confidence: float
    unknown: bool
    box: Edges
    class_id: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return "unknown" if self.unknown else self.label


@dataclass(frozen=True)
class ScenePrediction(Prediction):
    """The fields of any prediction are those of the surest object. With none, `label` is empty."""

    objects: list[FoundObject] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)

    def doubts(self, doubt_below: float) -> list[Edges | None]:
        return [each.box for each in self.objects if each.unknown or each.confidence < doubt_below]

    def captions(self) -> list[tuple[str | None, str, Edges]]:
        return [caption(o.label, o.confidence, o.unknown, o.box) for o in self.objects]


class Proposals(NamedTuple):
    # In fractions of the upright image.
    boxes: Floats
    # From 0 to 1, how likely it is that anything is there.
    presence: Floats
    scores: Floats
    familiarity: Floats

    @classmethod
    def joined(cls, parts: Sequence["Proposals"]) -> "Proposals":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class OnnxFinder:
    def __init__(self, data: bytes) -> None:
        refuse_external_data(data)
        self._session = open_session(data, threads=1)

    def run(self, grid: Floats, framing: Framing, head: OnnxHead, least: float = 0) -> Proposals:
        """Given the encoder's output for one view."""
        boxes, presence, embeddings = self._session.run(
            ["boxes", "presence", "embeddings"], {"embedding": grid[None]}
        )
        boxes = framing.to_image(boxes).round(DECIMALS)
        kept = framing.owns(boxes) & (presence >= least) & (boxes[:, :2] < boxes[:, 2:]).all(axis=1)
        # Not every operator takes an input of no rows, and there is always a proposal.
        scores, familiarity = head.run(embeddings[kept] if kept.any() else embeddings[:1])
        return Proposals(
            boxes[kept], presence[kept], scores[: kept.sum()], familiarity[: kept.sum()]
        )


@dataclass(frozen=True)
class SceneModel(Model):
    finder: OnnxFinder

    def propose(
        self, views: Sequence[View], grids: Sequence[Floats], least: float = 0
    ) -> Proposals:
        pairs = zip(views, grids, strict=True)
        return Proposals.joined([self.finder.run(g, v.framing, self.head, least) for v, g in pairs])

    def answer(self, views: Sequence[View], embeddings: Sequence[Floats]) -> ScenePrediction:
        found, proposals = [], self.propose(views, embeddings, PRESENT)
        for box, presence, scores, familiarity in zip(*proposals, strict=True):
            named = self._named(scores, float(familiarity))
            confidence = round(named.confidence * float(presence), 4)
            found.append((replace(named, confidence=confidence), tuple(box.tolist())))
        found = sorted(found, key=lambda each: -each[0].confidence)[:MAX_BOXES]
        objects = [
            FoundObject(
                each.label, each.confidence, each.unknown, box, each.class_id, each.metadata
            )
            for each, box in found
        ]
        surest = found[0][0] if found else Prediction("", 0.0, False, [], self.manifest.version)
        counts = dict(sorted(Counter(each.name for each in objects).items()))
        return ScenePrediction(**vars(surest), objects=objects, counts=counts)
