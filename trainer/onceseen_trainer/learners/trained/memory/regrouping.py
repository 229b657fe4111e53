"""Merging and dropping classes in the tensors of a trained network and of its method's memory."""

from collections.abc import Sequence

import torch
from torch import Tensor

from onceseen_trainer.learners.contract import Groups

_AVERAGED = {"head.weight", "head.bias", "importance.head.weight", "importance.head.bias", "means"}
_AVERAGED |= {"turns", "importance.turns", "variances"}
# A blend of two generators' codes would draw neither class.
_OF_THE_LARGER = {"latent.counts", "latent.means", "latent.covariances"}
_OF_THE_LARGER |= {"autoencoder.offsets", "distances"}


def regrouped(
    tensors: dict[str, Tensor], groups: Groups, images: Sequence[int]
) -> dict[str, Tensor]:
    """A tensor that has no row for each class stays as it is."""
    counts, changed = torch.tensor(images, dtype=torch.float32), dict(tensors)

    def joined(name: str, rows: Tensor, group: list[int]) -> Tensor:
        shares = counts[group] / counts[group].sum()
        if name in _OF_THE_LARGER:
            return rows[group[int(shares.argmax())]]
        if name == "counts":
            return rows[group].sum(0)
        mean: Tensor = torch.tensordot(shares, rows[group], 1)
        if name == "covariances":
            offsets = tensors["means"][group] - shares @ tensors["means"][group]
            mean += (offsets.T * shares) @ offsets
        return mean

    for name in tensors.keys() & {*_AVERAGED, *_OF_THE_LARGER, "counts", "covariances"}:
        if len(tensors[name]):
            # A head may have several outputs for each class.
            by_class = tensors[name].unflatten(0, (len(images), -1))
            changed[name] = torch.cat([joined(name, by_class, group) for group in groups])
    if "scatter" in tensors:
        # The covariance is the scatter over the counts, and the threshold relies on its scale.
        share = changed["counts"].sum() / tensors["counts"].sum()
        changed["scatter"] = share * tensors["scatter"]
    return changed
