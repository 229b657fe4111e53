"""Sets of patches, each a direction in 8 bits: how near they are, and which are typical."""

import numpy as np
from numpy.typing import NDArray

from onceseen_protocol.models.runtime import Floats

Patches = NDArray[np.int8]

# A patch that is this like another is that one, perhaps from another kind of processor.
SAME = 0.99
_ROWS_AT_ONCE = 2048
_CANDIDATES = 1024


def packed(rows: Floats) -> Patches:
    steps = rows * (127 / np.abs(rows).max(axis=1, keepdims=True).clip(min=1e-20))
    return np.asarray(steps.round(), np.int8)


def unit(patches: Patches | Floats) -> Floats:
    rows = patches.astype(np.float32)
    rows /= np.linalg.norm(rows, axis=-1, keepdims=True).clip(min=1e-20)
    return rows


def in_no_order(patches: Patches) -> Patches:
    """Sorted by their values, so that a row's number does not say where its patch lay."""
    rows = np.ascontiguousarray(patches)
    return rows[np.argsort(rows.view(f"V{rows.shape[1]}").ravel(), kind="stable")]


def distances(patches: Floats, bank: Floats, without_own: bool = False) -> Floats:
    """One less each patch's best cosine to the bank. Both have unit rows. Without its own, a photo
    is scored as if it had not taught the bank."""
    others = bank[distances(bank, patches) > 1 - SAME] if without_own else bank
    steps = (
        patches[start : start + _ROWS_AT_ONCE] for start in range(0, len(patches), _ROWS_AT_ONCE)
    )
    nearest = [(step @ others.T).max(axis=1, initial=0) for step in steps]
    gaps: Floats = 1 - np.concatenate([np.zeros(0, np.float32), *nearest])
    return gaps


def typical(patches: Patches, most: int) -> tuple[Patches, float]:
    """So many, each as far as can be from those before it (farthest-point sampling), and how far
    any other patch lies from them."""
    if len(patches) <= most:
        return patches, 0
    rows = unit(patches)
    chosen = [int((rows @ rows.mean(axis=0)).argmax())]
    gaps = distances(rows, rows[chosen])
    while len(chosen) < most and gaps.max() > 1 - SAME:
        # While the farthest of these is farther than all the rest, those need not be looked at.
        candidates = np.argsort(-gaps, kind="stable")[:_CANDIDATES]
        own, near, start = rows[candidates], gaps[candidates], len(chosen)
        least = max(near[-1] if len(near) < len(rows) else 0, 1 - SAME)
        while len(chosen) < most and near[farthest := near.argmax()] >= least:
            chosen.append(int(candidates[farthest]))
            near = np.minimum(near, 1 - own @ own[farthest])
        gaps = np.minimum(gaps, distances(rows, rows[chosen[start:]]))
    return patches[chosen], float(gaps.max())
