"""Running a model that inspects parts: the head chooses the product, and that product's bank scores
each patch."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from onceseen_protocol.boxes import DECIMALS, Edges
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images.heat import Region, as_data_url, regions_in, with_heat
from onceseen_protocol.images.views import TILE_PATCHES, View, stitched
from onceseen_protocol.models.providers import open_session
from onceseen_protocol.models.runtime import (
    Candidate,
    Floats,
    Model,
    Prediction,
    refuse_external_data,
    softmax,
)
from onceseen_protocol.text import printable

UNKNOWN = "unknown"
# How fast confidence grows as a score leaves the threshold, and as one kind comes nearer.
_STEEPNESS = 10


@dataclass(frozen=True)
class FlawPrediction(Prediction):
    """`label` is the label of good parts, a kind of flaw, or "unknown" for a new kind."""

    flawed: bool = False
    # As a multiple of the product's threshold.
    flaw_score: float = 0
    regions: list[Region] = field(default_factory=list)
    heat_map: str = ""

    def doubts(self, doubt_below: float) -> list[Edges | None]:
        return [None] if self.flawed else []

    def captions(self) -> list[tuple[str | None, str, Edges]]:
        worst, *others = [region.box for region in self.regions] or [(0, 0, 1, 1)]
        words = f"{printable(self.label)} {self.flaw_score:.2f}"
        return [(None, words, worst), *((None, "", box) for box in others)]

    def drawn_on(self, image: Image.Image) -> Image.Image:
        return super().drawn_on(with_heat(image, self.heat_map))


class Inspected(NamedTuple):
    """What a bank makes of a part's patches, before any threshold."""

    patch_scores: Floats
    score: float
    # From the worst patches to the good ones, and then to each kind of flaw.
    distances: Floats


class OnnxBank:
    def __init__(self, data: bytes) -> None:
        refuse_external_data(data)
        self._session = open_session(data, threads=1)

    def run(self, patches: Floats) -> Inspected:
        outputs = ["patch_scores", "score", "distances"]
        patch_scores, score, distances = self._session.run(outputs, {"embedding": patches})
        return Inspected(patch_scores, float(score[0]), distances)


def with_look(grids: Sequence[Floats]) -> Floats:
    """From the encoder's output for each tile to a part's rows. The first is its look, which is the
    mean of the others and tells one product from another."""
    patches = np.concatenate([grid.reshape(TILE_PATCHES**2, -1) for grid in grids])
    look = patches.mean(axis=0)
    return np.vstack([look / np.linalg.norm(look).clip(min=1e-12), patches])


@dataclass(frozen=True)
class FlawModel(Model):
    banks: Sequence[OnnxBank]

    def answer(self, views: Sequence[View], embeddings: Sequence[Floats]) -> FlawPrediction:
        prediction, scores = self.inspect(with_look(embeddings))
        tiles = list(scores.reshape(-1, TILE_PATCHES, TILE_PATCHES))
        heat = stitched(tiles, [view.framing for view in views])
        shown = self.manifest.preprocessing.box
        regions = regions_in(heat, shown) if prediction.flawed else []
        return replace(prediction, regions=regions, heat_map=as_data_url(heat, shown))

    def judge(self, embedding: Floats) -> FlawPrediction:
        """Of a part's look and some of its patches."""
        return self.inspect(embedding.reshape(-1, self.head.embedding_size))[0]

    def inspect(self, rows: Floats) -> tuple[FlawPrediction, Floats]:
        """With each patch's flaw score."""
        number = int(self.head.run(rows[:1])[0].argmax())
        product, found = self.manifest.products[number], self.banks[number].run(rows[1:])
        if not np.isfinite(score := found.score / product.threshold):
            raise OnceseenError("the model does not give a finite flaw score")
        # A flaw that is nearer to the good patches than to any kind's is of a new kind.
        names, chance = [UNKNOWN, *product.kinds], 1 - 1 / (1 + max(score, 0) ** _STEEPNESS)
        shares = softmax(-_STEEPNESS * found.distances / max(found.distances[0], 1e-6))
        flaws = [(names[n], chance * shares[n]) for n in np.argsort(-shares, kind="stable")]
        good, flawed = (self.manifest.good or "", 1 - chance), score > 1
        ranked = [flaws[0], *sorted([good, *flaws[1:]], key=_falling)] if flawed else [good, *flaws]
        top = [Candidate(name, round(float(share), 4)) for name, share in ranked[: self.top]]
        named = self._with_facts(top, flawed and not shares.argmax())
        prediction = FlawPrediction(**vars(named), flawed=flawed, flaw_score=round(score, DECIMALS))
        return prediction, found.patch_scores / product.threshold


def _falling(pair: tuple[str, float]) -> float:
    return -pair[1]
