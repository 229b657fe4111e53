"""Settings that suit the images and the machine, for those that the user has left open."""

import math
from collections.abc import Sequence
from statistics import median

from onceseen_protocol.errors import OnceseenError
from onceseen_trainer.encoders.devices import uses_gpu
from onceseen_trainer.learners.contract import Glimpse
from onceseen_trainer.learners.settings import LearnerSettings, LearningSettings
from onceseen_trainer.learners.trained.training.backbones import OWN, check_size, find_blueprint

_SMALL_SIDE = 64
_PHOTO_SIDE_ON_CPU = 128
_PHOTO_BATCH_SIZE = 32
# About a minute and a half on two cores, and on a Jetson's GPU.
_OPERATIONS_PER_BATCH = {False: 6e12, True: 3e14}
# What a CPU spends on an image beside the products, which is most of it for a tiny network.
_OVERHEAD_PER_IMAGE = 4e7
_MOST_EPOCHS = 30
_FEWEST_STEPS = 100


def given_backbone(settings: LearnerSettings) -> str | None:
    """--encoder names a method's network too, unless it is the frozen default."""
    return settings.backbone or (
        settings.encoder if settings.encoder != LearnerSettings().encoder else None
    )


def check_backbone(settings: LearnerSettings) -> None:
    if name := given_backbone(settings):
        find_blueprint(name, settings.pretrained is not False)
        if name in OWN and settings.pretrained:
            raise OnceseenError(f"'{name}' has no pretrained weights. Leave out pretrained.")


def are_small(glimpses: Sequence[Glimpse]) -> bool:
    return median(each.side for each in glimpses) <= _SMALL_SIDE


def chosen_for(
    glimpses: Sequence[Glimpse], settings: LearnerSettings, generates: bool
) -> LearnerSettings:
    """A method that `generates` images can do so only at a small size."""
    gpu, seen_side = uses_gpu(settings.device), median(each.side for each in glimpses)
    small = are_small(glimpses)
    looks_grey = small and all(each.grey for each in glimpses)
    grey = looks_grey if settings.grey is None else settings.grey
    if generates:
        backbone = "dense" if settings.variant == "paper" else "tiny-cnn"
    elif small:
        backbone = "cifar-resnet18" if gpu and not grey else "small-cnn"
    else:
        backbone = "resnet18"
    backbone = given_backbone(settings) or backbone
    pretrained = backbone not in OWN and settings.pretrained is not False
    blueprint = find_blueprint(backbone, pretrained)
    if blueprint.side is None:
        side = max(4 * math.ceil(seen_side / 4), 16) if small else 32 if generates else _SMALL_SIDE
    elif blueprint.fixed_side or gpu:
        side = blueprint.side
    else:
        side = min(blueprint.side, _PHOTO_SIDE_ON_CPU)
    if blueprint.fixed_side and settings.image_size not in (None, side):
        raise OnceseenError(
            f"'{backbone}' takes only images of {side} pixels. Leave out image_size."
        )
    side = settings.image_size or side
    check_size(blueprint, side)
    chosen = {"backbone": backbone, "pretrained": pretrained, "image_size": side}
    # Later classes may have colour. Only a generator gains enough from one channel to risk that.
    chosen["grey"] = grey if generates else bool(settings.grey)
    if grey and not settings.augmentation and not (generates and settings.variant == "paper"):
        # Small grey images are mostly writing, which a mirror spoils.
        chosen["augmentation"] = "shift"
    if side > _SMALL_SIDE and not settings.batch_size:
        chosen["batch_size"] = _PHOTO_BATCH_SIZE
    return settings.model_copy(update=chosen)


def describe(settings: LearningSettings) -> str:
    return (
        f"{settings.method} trains {settings.backbone} "
        f"{'from pretrained weights' if settings.pretrained else 'from scratch'}, on "
        f"{'grey ' if settings.grey else ''}images of {settings.image_size} pixels."
    )


def affordable_epochs(
    operations_per_image: float, images: int, steps_per_epoch: int, gpu: bool
) -> int:
    """From a count of operations and not a clock, so that the same batch gives the same model."""
    # A backward pass costs about two forward ones.
    operations_per_epoch = (3 * operations_per_image + _OVERHEAD_PER_IMAGE) * images
    useful = max(_MOST_EPOCHS, math.ceil(_FEWEST_STEPS / steps_per_epoch))
    return max(min(round(_OPERATIONS_PER_BATCH[gpu] / operations_per_epoch), useful), 1)
