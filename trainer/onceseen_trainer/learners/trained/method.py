"""What the methods that train a network have in common, before any of them needs torch."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pkgutil import resolve_name
from typing import Any

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.progress import log
from onceseen_trainer.encoders.presets import UNCHOSEN
from onceseen_trainer.encoders.source import shown_name
from onceseen_trainer.learners.contract import Glimpse, Learner, Method, Start, Tensors
from onceseen_trainer.learners.pretrained.method import OnPretrainedEncoder
from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.settings import ADAPTER, LearnerSettings, LearningSettings

POOLED, GAUSSIANS = "class means, one covariance", "class means and covariances"
PENALISED = "softmax", "penalty"
_OF_NETWORKS = "variant", "backbone", "encoder", "pretrained", "image_size", "grey"
_NOT_SHAPING = {"method", "encoder", "seed", "probe_images", "preset", "adapt"}
_NOT_SHAPING |= {"encoder_mean", "encoder_std", "task", "tiles", "good"}


@dataclass(frozen=True)
class OnAdapter(OnPretrainedEncoder):
    """The form that a method takes with `backbone = "adapter"`."""

    def create(self, settings: LearningSettings, tensors: Tensors) -> Learner:
        learner: Learner = resolve_name(f"{__package__}.{self.place}")(settings, tensors)
        return learner

    def check(self, settings: LearnerSettings) -> str | None:
        if settings.variant == "paper":
            raise OnceseenError('No paper has an adapter. Leave out backbone or variant = "paper".')
        return super().check(settings.model_copy(update={"backbone": None}))

    def shaping(self, settings: LearnerSettings, foreign: set[str]) -> dict[str, Any]:
        names = {"backbone", *asdict(Recipe()), *self.switches}
        own = settings.model_dump(mode="json", include=names, exclude_none=True)
        return super().shaping(settings, foreign) | own


@dataclass(frozen=True)
class TrainedNetwork(Method):
    cost: str = "trains"
    # Where the paper's version is, if it differs in more than its recipe.
    paper_place: str | None = None
    generates_images: bool = False
    # Where its version on an adapter is, if it has one.
    adapter_place: str | None = None

    heading = "Training a network. A CPU does for small images; published sizes need a GPU."
    # It forgets so much more that it has no budget unless it is given one.
    harm_budget = 1
    shares_embeddings = False

    def as_set(self, settings: LearningSettings) -> Method:
        if not (self.adapter_place and settings.backbone == ADAPTER):
            return self
        keeps = f"an adapter, {POOLED}"
        return OnAdapter(self.adapter_place, self.summary, keeps, "trains", self.switches, True)

    def create(self, settings: LearningSettings, tensors: Tensors) -> Learner:
        place = (settings.variant == "paper" and self.paper_place) or self.place
        learner: Learner = resolve_name(f"{__package__}.{place}")(settings, tensors)
        return learner

    def check(self, settings: LearnerSettings) -> str | None:
        from onceseen_trainer.learners.trained.training.choices import check_backbone

        if settings.backbone == ADAPTER:
            raise OnceseenError(
                f"{settings.method} has no adapter. Leave out backbone, or use pass, il2a, afc-po "
                "or vae."
            )
        check_backbone(settings)
        return None if self._may_adapt(settings) else _ignored(settings)

    def start(self, settings: LearnerSettings, look: Callable[[], list[Glimpse]]) -> Start | None:
        if not (glimpses := look()):
            return None
        from onceseen_trainer.learners.trained.training.choices import (
            are_small,
            chosen_for,
            describe,
        )

        if self._may_adapt(settings) and not are_small(glimpses):
            log.info("%s trains an adapter on the frozen encoder.", settings.method)
            settings = settings.model_copy(update={"backbone": ADAPTER})
            (adapter := self.as_set(settings)).check(settings)
            start = adapter.start(settings, look)
            return start and replace(start, chosen={"backbone": ADAPTER})
        if self._may_adapt(settings) and (warning := _ignored(settings)):
            log.warning("%s", warning)
        if (chosen := chosen_for(glimpses, settings, self.generates_images)) != settings:
            log.info("%s", describe(chosen))
        assert chosen.image_size
        changes = {name: value for name, value in chosen if value != getattr(settings, name)}
        return Start(changes, chosen.image_size, chosen.image_size)

    def shaping(self, settings: LearnerSettings, foreign: set[str]) -> dict[str, Any]:
        names = {*LearningSettings.model_fields, *self.switches} - foreign - _NOT_SHAPING
        names |= {"precision"} if settings.precision != "auto" else set()
        kept = settings.model_dump(mode="json", include=names, exclude_none=True)
        return kept | {"backbone": shown_name(settings.backbone or "")}

    def _may_adapt(self, settings: LearnerSettings) -> bool:
        """Unless some setting asks for a whole network."""
        usual = LearningSettings()
        left_open = all(getattr(settings, name) == getattr(usual, name) for name in _OF_NETWORKS)
        return bool(self.adapter_place) and left_open


def _ignored(settings: LearnerSettings) -> str | None:
    if settings.adapt or settings.preset not in UNCHOSEN:
        return f"{settings.method} trains its own network, and ignores preset and adapt."
    return None
