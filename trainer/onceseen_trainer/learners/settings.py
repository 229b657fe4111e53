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
    """What the model does. `classes` names what a photo shows, `objects` [finds and counts
    things](objects.md) in it, and `flaws` [inspects parts](flaws.md)."""
    good: Annotated[str, AfterValidator(_as_label)] = GOOD
    """For flaws, the label that marks good parts."""
    tiles: int = Field(default=1, ge=1, le=MAX_TILES)
    """How finely a photo is cut into tiles, which helps with small things. For
    [objects](objects.md#limits), it is the number of tiles across and down. For
    [flaws](flaws.md#limits), it is the number along the shorter side, and is chosen to suit the
    first photos unless you set it."""
    method: Annotated[str, LOWER_CASE] = "prototype"
    """The [method](../explanation/methods.md) by which the home learns. `replay` takes several,
    with commas between them."""
    encoder: str = DINOV2
    """The pretrained encoder. It may be a DINOv2, SigLIP or timm model on the Hugging Face hub, a
    timm name such as `resnet18`, a folder with `config.json` and `model.safetensors`, or [an ONNX
    file](encoders.md#your-own-model). The presets' encoders are pinned to a commit, and their files
    must have their known SHA-256. Any other model on the hub is downloaded once, from its main
    branch."""
    preset: Annotated[Preset, LOWER_CASE] = DEFAULT
    """A [ready choice of encoder](encoders.md): `fast`, `standard` or `best`."""
    encoder_mean: Means | None = None
    """For an encoder that is an ONNX file, the means of red, green and blue that are subtracted
    from pixels of 0 to 1. Such a file may need `image_size` too."""
    encoder_std: Deviations | None = None
    """The standard deviations of red, green and blue by which those pixels are then divided."""
    adapt: bool = False
    """Whether the first lesson [adapts the pretrained
    encoder](../explanation/methods.md#adapting-the-encoder) to your photos."""
    crop: Region | None = None
    """The part of each photo to use, as fractions: `[left, top, right, bottom]`. By default the
    whole photo is used."""
    pixel_range: Range | None = None
    """The values that mean black and white in a photo of [more than 8
    bits](data.md#more-than-8-bits), such as `0,4095` for a 12-bit camera."""
    probe_images: Count = 100
    """The largest number of eval photos on which each class is measured."""

    # For methods that train a network. None leaves the choice to the method or the data.
    variant: Literal["tuned", "paper"] = "tuned"
    """`tuned` is our best version of the method, and `paper` is the method [as it was
    published](training.md#published-and-tuned-versions)."""
    backbone: str | None = None
    """The network to train. It may be `tiny-cnn`, `small-cnn`, `cifar-resnet18`, `dense`, a timm
    model's name or folder, or [`adapter`](training.md#on-an-adapter). If you set `encoder` and not
    this, that encoder is the backbone."""
    pretrained: bool | None = None
    """Whether a timm model starts from its published weights. It does unless this is false."""
    image_size: int | None = Field(default=None, ge=8, le=1024)
    """The side of the network's input, in pixels."""
    grey: bool | None = None
    """Whether our own backbones see one channel in place of three. It is turned on for you only
    with `vae` and `dgr`, if the first photos are grey."""
    seed: int = Field(default=1993, ge=0, lt=2**32)
    """The seed for the first weights, the order of the photos and the augmentation. In a replay, it
    also sets the order of the classes."""
    epochs: Count | None = None
    """How many passes training makes over each lesson."""
    batch_size: int | None = Field(default=None, ge=2, le=65536)
    """How many photos go into each training step."""
    optimizer: Optimizer | None = None
    """`adam`, or `sgd` with a momentum of 0.9."""
    learning_rate: Rate | None = None
    """The learning rate for the first lesson. A pretrained backbone learns at a tenth of the
    rate."""
    later_learning_rate: Rate | None = None
    """The learning rate for every later lesson. If you set only `learning_rate`, this one is scaled
    with it."""
    weight_decay: float | None = Field(default=None, ge=0, le=1)
    """The optimiser's weight decay."""
    schedule: Schedule | None = None
    """How the learning rate changes during a lesson. `cosine` lowers it smoothly after a warm-up,
    `steps` cuts it to a tenth after 45% of the training and again after 89%, and `constant` leaves
    it alone."""
    augmentation: Augmentation | None = None
    """How training varies the photos. `standard` shifts them, mirrors them and changes their
    brightness, `shift` only shifts them, and `none` leaves them alone."""
    freeze_norm: bool | None = None
    """Whether batch normalisation keeps the statistics that it was pretrained with, or else those
    of the first lesson. A lesson with only one class never changes them."""
    softmax: Literal["global", "local"] | None = None
    """`global` takes the softmax over all classes, and `local` over those of the lesson. It applies
    to `finetune`, `ewc`, `si`, `mas` and `scp`. It also applies to `lwf`, `lwm`, `adam-nscl`,
    `efc`, `abd`, `r-dfcil` and the paper's variant of `ewc`, which are local by default."""
    penalty: Rate | None = None
    """The weight of the loss term that works against forgetting in `ewc`, `si`, `mas`, `scp`,
    `lwf`, `lwf-mc`, `lwm`, `abd`, `r-dfcil` and `afc-po`."""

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
