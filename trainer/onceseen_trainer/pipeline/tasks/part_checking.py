"""What the release gate should know of a lesson of parts."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from onceseen_protocol.models.flaws import FlawModel, FlawPrediction
from onceseen_trainer.learners.banks import FEW_PHOTOS, by_product
from onceseen_trainer.learners.patch_sets import distances, typical, unit
from onceseen_trainer.learners.pretrained.inspector import WORST
from onceseen_trainer.learners.pretrained.patch_bank import PartRows
from onceseen_trainer.learners.scores import Finding
from onceseen_trainer.pipeline.tasks.part_embedding import EmbeddedParts

_REFERENCES, _PATCHES_OF_EACH = 20, 256
# A patch is held against the nearest fifth of the references, so that a few parts with one kind of
# flaw do not vouch for each other.
_SHARE_TO_VOUCH = 0.2
# Multiples of a lesson's usual score, and of the served threshold.
_OVER_USUAL, _OVER_THRESHOLD = 1.5, 1.3
_STRAY_SHARE = 0.1
_MOST_NAMED = 10
_MOST_OF_A_LESSON = 0.6


def findings_in(parts: EmbeddedParts, good: str, served: FlawModel | None) -> Iterator[Finding]:
    images, photos = parts.images, parts.embeddings
    for label, all_rows in images.rows_by_label().items():
        # Someone has just looked at those.
        rows = [row for row in all_rows if not images.places[images.hashes[row]].is_sighting]
        answers = {row: _answer(served, photos, row) for row in rows} if served else {}
        if label != good:
            passed = sum(not each.flawed for each in answers.values())
            if passed >= max(FEW_PHOTOS, _MOST_OF_A_LESSON * len(rows)):
                yield Finding(kind="resemblance", label=label, rival=good, share=passed / len(rows))
            continue
        named = Counter(each.label for each in answers.values() if each.flawed and not each.unknown)
        if named.total() >= max(FEW_PHOTOS, _MOST_OF_A_LESSON * len(rows)):
            rival, share = named.most_common(1)[0][0], named.total() / len(rows)
            yield Finding(kind="contradiction", label=label, rival=rival, share=share)
        elif suspects := _suspects(photos, rows, answers):
            places = (images.places[images.hashes[row]] for row in suspects[:_MOST_NAMED])
            names = [
                place.source or f"the one with the hash {place.picture[:12]}" for place in places
            ]
            if more := len(suspects) - len(names):
                names.append(f"and {more:,} more")
            share = len(suspects) / len(rows)
            yield Finding(kind="suspect", label=label, rival="", share=share, photos=tuple(names))


def _answer(served: FlawModel, photos: PartRows, row: int) -> FlawPrediction:
    look, patches, _ = photos.whole(row)
    return served.inspect(unit(np.vstack([look, patches])))[0]


def _suspects(photos: PartRows, rows: list[int], answers: dict[int, FlawPrediction]) -> list[int]:
    """The worst first. A new light or a new product makes all the photos odd, and none suspect."""
    excess: dict[int, float] = {}
    for members in by_product(photos[rows]) if rows else ():
        own = [rows[member] for member in members]
        if len(own) >= FEW_PHOTOS:
            scores = _against_each_other(photos, own)
            excess |= zip(own, scores / max(np.median(scores), 0.02) / _OVER_USUAL, strict=True)
        elif not answers and len(own) <= _STRAY_SHARE * len(rows):
            # A flaw may be so large that its part looks like another product.
            excess |= dict.fromkeys(own, np.inf)
        if answers:
            usual = max(np.median([answers[row].flaw_score for row in own]), 1) if own[2:] else 1
            for row in own:
                excess[row] = max(
                    excess.get(row, 0), answers[row].flaw_score / usual / _OVER_THRESHOLD
                )
    return sorted((row for row in excess if excess[row] > 1), key=lambda row: -excess[row])


def _against_each_other(photos: PartRows, rows: Sequence[int]) -> np.ndarray:
    chosen = rows[:: -(-len(rows) // _REFERENCES)]
    references = {r: unit(typical(photos.whole(r).patches, _PATCHES_OF_EACH)[0]) for r in chosen}
    scores = []
    for row in rows:
        patches = unit(photos.whole(row).patches)
        gaps = [distances(patches, other) for its, other in references.items() if its != row]
        vouched = np.sort(gaps, axis=0)[int(_SHARE_TO_VOUCH * len(gaps))]
        scores.append(np.sort(vouched)[-WORST:].mean())
    return np.array(scores)
