"""Old classes are rehearsed as generated images."""

from typing import Annotated

from pydantic import Field

from onceseen_trainer.learners.settings import LearningSettings
from onceseen_trainer.learners.trained.method import PENALISED, TrainedNetwork


class VaeSettings(LearningSettings):
    vae_margin: bool | None = None
    """Whether `vae` trains with L-Softmax, a loss that widens the margin between classes."""
    vae_selection: bool | None = None
    """Whether `vae` selects among the images that it generates, by their distance from the class's
    mean."""
    vae_convolutional: bool = False
    """Whether the autoencoder of `vae` is convolutional. Otherwise it is dense."""
    vae_spread: Annotated[float, Field(gt=0, le=10)] | None = None
    """The standard deviation of the latents that `vae` draws from, as a multiple of the usual one.
    By default it is 1, or 1.2 in the tuned variant on small images."""


GENERATIVE = {
    "vae": TrainedNetwork(
        "generative.conditional_vae:ConditionalVae",
        "Rehearses generated images of each class (Mo and Chen)",
        "an autoencoder, class statistics",
        "trains on all classes",
        ("vae_margin", "vae_selection", "vae_convolutional", "vae_spread"),
        paper_place="generative.vae:Vae",
        adapter_place="adapters.vae:Vae",
        generates_images=True,
    ),
    "dgr": TrainedNetwork(
        "generative.dgr:Dgr",
        "Rehearses images that the old network labels (Shin 2017)",
        "an autoencoder",
        "trains x2",
        generates_images=True,
    ),
    "abd": TrainedNetwork(
        "generative.abd:Abd",
        "Rehearses images dreamed from the old network (Smith 2021)",
        "a generator",
        "trains x3",
        PENALISED,
    ),
    "r-dfcil": TrainedNetwork(
        "generative.r_dfcil:RDfcil",
        "Dreams, and holds the angles among features (Gao 2022)",
        "a generator",
        "trains x3",
        PENALISED,
    ),
}
