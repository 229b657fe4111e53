"""The floor and the ceilings that other methods are measured between."""

from typing import Annotated

from pydantic import ByteSize, Field

from onceseen_protocol.settings import Count
from onceseen_trainer.learners.settings import LearningSettings
from onceseen_trainer.learners.trained.method import TrainedNetwork


class ExemplarSettings(LearningSettings):
    exemplars: Count = 2000
    """How many photos are kept by [the methods that keep
    some](../explanation/methods.md#against-the-methods-that-keep-images), which serve as
    yardsticks. `remind` keeps as many bytes as those photos would take."""
    bytes_kept: Annotated[ByteSize, Field(gt=0)] | None = None
    """In place of `exemplars`, the most that such a method may keep together with its network, such
    as `18MB`. It always keeps one photo of each class."""


def _with_exemplars(place: str, summary: str, keeps: str = "2,000 images") -> TrainedNetwork:
    switches = "exemplars", "bytes_kept"
    return TrainedNetwork(
        place, summary, keeps, "trains, on those too", switches, keeps_images=True
    )


REFERENCES = {
    "finetune": TrainedNetwork(
        "references.finetune:Finetune",
        "The floor: does nothing against forgetting",
        "nothing",
        switches=("softmax",),
    ),
    "icarl": _with_exemplars("references.icarl:Icarl", "Rehearses kept images (Rebuffi 2017)"),
    "bic": _with_exemplars("references.bic:Bic", "Corrects new classes' logits (Wu 2019)"),
    "wa": _with_exemplars("references.wa:Wa", "Aligns the head's rows (Zhao 2020)"),
    "ucir": _with_exemplars("references.ucir:Ucir", "A cosine head with a margin (Hou 2019)"),
    "podnet": _with_exemplars("references.podnet:Podnet", "Holds pooled maps (Douillard 2020)"),
    "der": _with_exemplars(
        "references.der:Der", "Adds a backbone for each batch (Yan 2021)", "2,000 images, backbones"
    ),
    "gdumb": _with_exemplars(
        "references.gdumb:Gdumb", "Starts anew on kept images alone (Prabhu 2020)"
    ),
    "remind": TrainedNetwork(
        "references.remind:Remind",
        "Rehearses compressed maps (Hayes 2020)",
        "compressed maps of images",
        "trains one block",
        ("exemplars", "bytes_kept"),
        keeps_features=True,
    ),
    "joint": TrainedNetwork(
        "references.joint:Joint",
        "The ceiling: trains on everything so far",
        "every image",
        "trains, on those too",
        keeps_images=True,
        incremental=False,
    ),
}
