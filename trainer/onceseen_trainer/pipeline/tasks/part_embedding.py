"""From the photos of parts to their patches."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from onceseen_protocol.boxes import Edges, overlaps
from onceseen_protocol.images.views import TILE_PATCHES, Framing
from onceseen_protocol.models.flaws import with_look
from onceseen_protocol.progress import track
from onceseen_trainer.home.parts import Rows
from onceseen_trainer.learners.banks import SAME_PRODUCT, Bank, nearest
from onceseen_trainer.learners.patch_sets import distances, in_no_order, packed, typical, unit
from onceseen_trainer.learners.pretrained.patch_bank import PartRows
from onceseen_trainer.learners.rows import RowFile
from onceseen_trainer.pipeline.embed import Embedded
from onceseen_trainer.pipeline.tasks.classes import Embedding

# Of an eval photo. No photo has fewer.
_KEPT_PATCHES = TILE_PATCHES**2


@dataclass(frozen=True)
class EmbeddedParts(Embedded):
    embeddings: PartRows
    good: Bank

    def lowest(self, rows: list[int], most: int) -> Rows:
        """Each photo's look, and those of its patches that could give it its score."""
        hashes, found = self.images.hashes, {}
        for row in sorted(rows, key=hashes.__getitem__)[:most]:
            (look, patches, _), groups = self.embeddings.whole(row), self.good.groups
            place, cosine = nearest(look, [g.look for g in groups]) if groups else (0, 0)
            if cosine >= SAME_PRODUCT:
                kept = patches[np.argsort(-distances(unit(patches), unit(groups[place].patches)))]
            else:
                kept = np.vstack([typical(patches, _KEPT_PATCHES)[0], patches])
            found[hashes[row]] = np.vstack([look, in_no_order(kept[:_KEPT_PATCHES])])
        return found


def embed_parts(job: Embedding, good: Bank) -> EmbeddedParts:
    images, width = job.images, 0
    outputs = job.embedder.each(tile for row in range(len(images)) for tile in images.tiles(row))
    slots, sizes, marked, picked = [0], {}, {}, set()
    with job.scratch.open("wb") as file:
        for digest in track(images.hashes, job.title, len(images)):
            place, slot = images.places[digest], slots[-1]
            rows = packed(with_look(list(islice(outputs, len(place.tiles)))))
            file.write(rows.tobytes())
            slots.append(slot + len(rows))
            sizes[slot], width = len(rows) - 1, rows.shape[1]
            if place.marks and (inside := _inside(place.tiles, place.marks)).any():
                marked[slot] = inside
            if place.is_sighting:
                picked.add(slot)
    about = slots[:-1], sizes, marked, frozenset(picked)
    return EmbeddedParts(images, PartRows(RowFile(job.scratch, (width,), np.int8), *about), good)


def _inside(tiles: Sequence[Framing], marks: Sequence[Edges]) -> NDArray[np.bool_]:
    """Which patches touch a box."""
    corners = np.array(list(np.ndindex(TILE_PATCHES, TILE_PATCHES)))[:, ::-1]
    cells = np.hstack([corners, corners + 1]) / TILE_PATCHES
    return np.concatenate([overlaps(tile.to_image(cells), marks).any(axis=1) for tile in tiles])
