"""What the methods on a pretrained encoder have in common."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from statistics import median
from typing import Any

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images.preprocessing import MAX_TILES
from onceseen_protocol.models.manifest import Encoder
from onceseen_trainer.encoders.cache import CachedEncoder, cached_encoder
from onceseen_trainer.encoders.devices import uses_gpu
from onceseen_trainer.encoders.embedder import Embedder
from onceseen_trainer.encoders.presets import UNCHOSEN, View
from onceseen_trainer.encoders.source import find_weights, identify, is_own_file
from onceseen_trainer.learners.contract import Glimpse, Learner, Method, Start, Tensors
from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.settings import LearnerSettings, LearningSettings

# A new home for flaws shrinks its photos by no more than this, if it has the tiles for it.
_MOST_SHRINKING = 2.5


@dataclass(frozen=True)
class OnPretrainedEncoder(Method):
    sees_patches: bool = False

    heading = "On a pretrained encoder. No GPU needed."
    harm_budget = 0.15
    shares_embeddings = True

    def create(self, settings: LearningSettings, tensors: Tensors) -> Learner:
        learner: Learner = resolve_name(f"{__package__}.{self.place}")(tensors)
        return learner

    def check(self, settings: LearnerSettings) -> str | None:
        is_altered = settings.preset not in UNCHOSEN or settings.adapt
        if is_own_file(settings.encoder) and (is_altered or self.sees_patches):
            raise OnceseenError(
                "An ONNX encoder runs just as it is. Leave out preset, adapt and inspection."
            )
        if not is_own_file(settings.encoder) and (settings.encoder_mean or settings.encoder_std):
            raise OnceseenError(
                "encoder_mean and encoder_std are for an ONNX file. Leave them out."
            )
        if self.sees_patches and is_altered:
            raise OnceseenError(
                f"{settings.method} runs the encoder in its own way. Leave out preset and adapt."
            )
        return settings.backbone and (
            f"{settings.method} uses the pretrained encoder, and ignores backbone. To train one, "
            "learn into a new home with --method carry."
        )

    def start(self, settings: LearnerSettings, look: Callable[[], list[Glimpse]]) -> Start | None:
        cached = self.encoder_for(settings)
        # One that is to be adapted takes its final form with the first batch.
        return Start({}, cached.width, cached.height, None if settings.adapt else cached)

    def shaping(self, settings: LearnerSettings, foreign: set[str]) -> dict[str, Any]:
        encoder = self.encoder_for(settings).encoder
        adapting = {"adapt", *asdict(Recipe())} if settings.adapt else set()
        return {
            "encoder": encoder.name,
            "encoder_identity": encoder.identity,
            "precision": encoder.variants[0].precision,
            **settings.model_dump(mode="json", include={"crop"}),
            **settings.model_dump(include={"task", "tiles", "good"}, exclude_defaults=True),
            **settings.model_dump(include=adapting, exclude_none=True),
        }

    def has_encoder(self, settings: LearnerSettings, name: str, encoder: Encoder) -> bool:
        if is_own_file(name):
            found = self.encoder_for(settings.model_copy(update={"encoder": name}))
            return found.encoder.identity == encoder.identity
        return identify(find_weights(name), self._view(settings)) == encoder.identity

    def gpu_embedder(self, settings: LearnerSettings, encoder: Encoder) -> Embedder | None:
        # An adapted encoder's weights are kept only in its exported files.
        if settings.adapt or is_own_file(settings.encoder) or not uses_gpu(settings.device):
            return None
        from onceseen_trainer.encoders.machine import Machine
        from onceseen_trainer.encoders.on_gpu import TorchEmbedder

        view = self._view(settings)
        return TorchEmbedder(settings.encoder, view, encoder.identity, Machine.of(settings))

    def encoder_for(self, settings: LearnerSettings) -> CachedEncoder:
        if is_own_file(settings.encoder):
            from onceseen_trainer.encoders.own_file import wrapped_encoder

            inputs = settings.image_size, settings.encoder_mean, settings.encoder_std
            return wrapped_encoder(Path(settings.encoder).expanduser(), *inputs, settings.cache_dir)
        return cached_encoder(settings.encoder, self._view(settings), settings.cache_dir)

    def _view(self, settings: LearningSettings) -> View:
        if settings.task == "objects":
            return "small scene" if settings.preset == "fast" else "scene"
        return "patches" if self.sees_patches else settings.preset


@dataclass(frozen=True)
class OnTiles(OnPretrainedEncoder):
    """For flaws."""

    def check(self, settings: LearnerSettings) -> str | None:
        if settings.task != "flaws":
            raise OnceseenError(f"{settings.method} is for --task flaws. Give that in its place.")
        return super().check(settings)

    def start(self, settings: LearnerSettings, look: Callable[[], list[Glimpse]]) -> Start | None:
        start = super().start(settings, look)
        if not start or "tiles" in settings.model_fields_set:
            return start
        if not (glimpses := look()):
            return None
        left, top, right, bottom = settings.crop or (0, 0, 1, 1)
        side = median(min(g.size[0] * (right - left), g.size[1] * (bottom - top)) for g in glimpses)
        tiles = min(math.ceil(side / start.width / _MOST_SHRINKING), MAX_TILES)
        return replace(start, chosen={"tiles": tiles})

    def gpu_embedder(self, settings: LearnerSettings, encoder: Encoder) -> Embedder | None:
        """A photo is taken out by its patches, so it must give the same ones each time."""
        return None

    def _view(self, settings: LearningSettings) -> View:
        return "tile"
