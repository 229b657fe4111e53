"""How the engine trains: a method's defaults, under whatever the user has set."""

import math
from dataclasses import asdict, dataclass, replace

from onceseen_trainer.learners.settings import Augmentation, LearningSettings, Optimizer, Schedule

_WARM_UP = 0.1


@dataclass(frozen=True)
class Recipe:
    # None lets the size of the batch and the machine decide.
    epochs: int | None = None
    batch_size: int = 64
    optimizer: Optimizer = "adam"
    learning_rate: float = 1e-3
    # For every batch after the first. None is the same rate.
    later_learning_rate: float | None = None
    weight_decay: float = 2e-4
    schedule: Schedule = "cosine"
    augmentation: Augmentation = "standard"
    # Whether batch norm keeps the statistics of the first batch.
    freeze_norm: bool = False

    def under(self, settings: LearningSettings) -> "Recipe":
        given = settings.model_dump(include=set(asdict(self)), exclude_none=True)
        if "learning_rate" in given and self.later_learning_rate:
            later = self.later_learning_rate * given["learning_rate"] / self.learning_rate
            given.setdefault("later_learning_rate", later)
        return replace(self, **given)

    def rate_at(self, progress: float) -> float:
        """Progress runs from 0 to 1."""
        if self.schedule == "steps":
            # PASS and IL2A drop after 45 and 90 of their 101 epochs.
            return self.learning_rate * 0.1 ** int(progress * 101 / 45)
        if self.schedule == "cosine":
            decay = (1 + math.cos(math.pi * progress)) / 2
            return self.learning_rate * min(progress / _WARM_UP, 1) * decay
        return self.learning_rate
