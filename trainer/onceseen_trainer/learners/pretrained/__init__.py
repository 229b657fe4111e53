"""Heads on a pretrained encoder that does not move. None needs torch."""

from onceseen_trainer.learners.pretrained.method import OnPretrainedEncoder, OnTiles

PRETRAINED = {
    "prototype": OnPretrainedEncoder(
        "prototype:Prototype",
        "Whitened cosine to class means (Ours)",
        "class means, one covariance",
        whitens=True,
        sums_lessons=True,
    ),
    "inspection": OnPretrainedEncoder(
        "inspection:Inspection",
        "Small flaws on parts in a fixture (Ours, after Defard 2020)",
        "a mean grid of patches per class",
        sees_patches=True,
    ),
    "ranpac": OnPretrainedEncoder(
        "ranpac:RanPac",
        "Ridge on a random expansion (McDonnell 2023)",
        "regression sums",
        sums_lessons=True,
    ),
    "nearest-mean": OnPretrainedEncoder(
        "nearest_mean:NearestMean",
        "Cosine to class means (Qi 2018)",
        "class means",
        sums_lessons=True,
    ),
    "linear": OnPretrainedEncoder(
        "linear:Linear",
        "Logistic regression on everything so far",
        "every embedding",
        incremental=False,
    ),
}
# Its task implies it, so it is not among those to choose from.
FOR_FLAWS = OnTiles(
    "patch_bank:PatchBank",
    "Distance to typical good patches (Ours, after Roth 2022)",
    "a bank of patches for each product",
    sums_lessons=True,
    sees_patches=True,
)
