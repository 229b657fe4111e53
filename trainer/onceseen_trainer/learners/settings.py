"""The settings that a home keeps from the day it is made. A method's own stand beside it."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from onceseen_protocol.boxes import GOOD, Task
from onceseen_protocol.errors import BadRecordError
from onceseen_protocol.images.preprocessing import MAX_TILES
from onceseen_protocol.settings import (
    LOWER_CASE,
    WITH_COMMAS,
    Count,
    MachineSettings,
    Range,
    Rate,
    Region,
    SettingsGroup,
)
from onceseen_protocol.text import clean_label
from onceseen_trainer.encoders.presets import DEFAULT, DINOV2, SIGLIP, Preset

Optimizer = Literal["adam", "sgd"]
Schedule = Literal["cosine", "steps", "constant"]
Augmentation = Literal["standard", "shift", "none"]
_Mean = Annotated[float, Field(ge=0, le=1)]
_Deviation = Annotated[float, Field(gt=0, le=1)]
# Of red, green and blue, for pixels from 0 to 1.
Means = Annotated[tuple[_Mean, _Mean, _Mean], WITH_COMMAS]
Deviations = Annotated[tuple[_Deviation, _Deviation, _Deviation], WITH_COMMAS]
# The settings that say how an image becomes an embedding.
ENCODING = "encoder", "preset", "image_size", "encoder_mean", "encoder_std"
# The one method for flaws.
PATCH_BANK = "patch-bank"
# As a backbone: the frozen encoder, with a small network on its embeddings.
ADAPTER = "adapter"


def _as_label(name: str) -> str:
    try:
        return clean_label(name)
    except BadRecordError as error:
        raise ValueError(str(error)) from None


class LearningSettings(SettingsGroup):
    task: Annotated[Task, LOWER_CASE] = "classes"
    good: Annotated[str, AfterValidator(_as_label)] = GOOD
    tiles: int = Field(default=1, ge=1, le=MAX_TILES)
    method: Annotated[str, LOWER_CASE] = "prototype"
    encoder: str = DINOV2
    preset: Annotated[Preset, LOWER_CASE] = DEFAULT
    # For an encoder that is an ONNX file, which may also need `image_size`.
    encoder_mean: Means | None = None
    encoder_std: Deviations | None = None
    adapt: bool = False
    crop: Region | None = None
    pixel_range: Range | None = None
    probe_images: Count = 100

    # For methods that train a network. None leaves the choice to the method or the data.
    variant: Literal["tuned", "paper"] = "tuned"
    backbone: str | None = None
    pretrained: bool | None = None
    image_size: int | None = Field(default=None, ge=8, le=1024)
    grey: bool | None = None
    seed: int = Field(default=1993, ge=0, lt=2**32)
    epochs: Count | None = None
    batch_size: int | None = Field(default=None, ge=2, le=65536)
    optimizer: Optimizer | None = None
    learning_rate: Rate | None = None
    later_learning_rate: Rate | None = None
    weight_decay: float | None = Field(default=None, ge=0, le=1)
    schedule: Schedule | None = None
    augmentation: Augmentation | None = None
    freeze_norm: bool | None = None
    softmax: Literal["global", "local"] | None = None
    penalty: Rate | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_what_they_imply(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        implied = {"encoder": SIGLIP} if str(given.get("preset")).lower() == "best" else {}
        implied |= {"method": PATCH_BANK} if str(given.get("task")).lower() == "flaws" else {}
        return implied | given


class LearnerSettings(LearningSettings, MachineSettings):
    """With those of the machine that learns."""
