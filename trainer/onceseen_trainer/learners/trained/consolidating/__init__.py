"""The backbone goes on learning, held near its old features. Old classes live on as statistics."""

from typing import Literal

from onceseen_trainer.learners.settings import LearningSettings
from onceseen_trainer.learners.trained.method import GAUSSIANS, POOLED, TrainedNetwork

CarryPart = Literal["depths", "mirrors", "shares", "holding", "carrying", "covariance"]


class CarrySettings(LearningSettings):
    carry_without: CarryPart | None = None
    """One [part of `carry`](../explanation/results.md#what-each-part-is-worth) to leave out, to
    measure what it is worth."""


class AfcPoSettings(LearningSettings):
    afc_features: bool = True
    """Whether `afc-po` uses the half of its method that consolidates features."""
    afc_parameters: bool = True
    """Whether `afc-po` uses the half of its method that holds important weights in place."""


CONSOLIDATING = {
    "carry": TrainedNetwork(
        "consolidating.carry:Carry",
        "Carries Gaussians along as features move (Ours)",
        POOLED,
        "trains, ever less",
        ("carry_without",),
    ),
    "pass": TrainedNetwork(
        "consolidating.pass_:Pass",
        "Rotations, noisy class means, distillation (Zhu 2021a)",
        POOLED,
        "trains x4",
        adapter_place="adapters.pass_:Pass",
    ),
    "il2a": TrainedNetwork(
        "consolidating.il2a:Il2a",
        "Mixed classes, covariances, distillation (Zhu 2021b)",
        GAUSSIANS,
        "trains x2",
        adapter_place="adapters.il2a:Il2a",
    ),
    "afc-po": TrainedNetwork(
        "consolidating.afc_po:AfcPo",
        "Soft labels, held weights (Xu, Wu and Zheng)",
        "importances, class means, one covariance",
        switches=("afc_features", "afc_parameters", "penalty"),
        adapter_place="adapters.afc_po:AfcPo",
    ),
    "ssre": TrainedNetwork(
        "consolidating.ssre:Ssre", "Learns through branches, then merges them (Zhu 2022)", POOLED
    ),
    "sdc": TrainedNetwork(
        "consolidating.sdc:Sdc", "Triplets; means follow the drift (Yu 2020)", POOLED
    ),
    "efc": TrainedNetwork(
        "consolidating.efc:Efc",
        "Holds the directions that matter (Magistri 2024)",
        GAUSSIANS,
        switches=("softmax",),
    ),
    "fusion": TrainedNetwork(
        "consolidating.fusion:Fusion",
        "Fusion-style: PASS with two models of drift (After Toldo 2022)",
        POOLED,
        "trains x4",
    ),
}
