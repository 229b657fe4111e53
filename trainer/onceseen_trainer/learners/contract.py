"""What the loop gives a learner, what it needs back, and what it may ask of a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from onceseen_protocol.images import Pixels
from onceseen_protocol.models.manifest import Encoder
from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.encoders.cache import CachedEncoder
from onceseen_trainer.encoders.embedder import Embedder
from onceseen_trainer.learners.rows import RowView
from onceseen_trainer.learners.settings import LearnerSettings, LearningSettings

if TYPE_CHECKING:
    import torch

Tensors = Mapping[str, NDArray[Any]]
Targets = NDArray[np.int64]
Groups = Sequence[list[int]]
# For a learner whose encoder is frozen, which goes by the embeddings alone.
NO_PIXELS = np.zeros(0, np.uint8)


@dataclass(frozen=True)
class Job:
    """Where and how this trainer runs an update."""

    name: str
    version: int
    settings: LearnerSettings
    # A path in the spool, to which suffixes may be given.
    scratch: Path
    losses_folder: Path

    def checkpoint(self, stage: str) -> Path:
        return self.scratch.with_suffix(f".{stage}")

    @property
    def attempts(self) -> Path:
        return self.scratch.with_suffix(".attempts")

    def losses(self, stage: str) -> Path:
        return self.losses_folder / f"{self.version:06d}-{stage}.csv"


@dataclass(frozen=True)
class Batch:
    """One batch's training images. They are read from disk on demand, in any order, any number
    of times, and deleted after the commit."""

    # Every class seen so far, this batch's included. Targets index into it.
    labels: Sequence[str]
    targets: Targets
    pixels: RowView
    # The loop embeds while the method is frozen.
    embeddings: RowView | None
    job: Job


class Learner(Protocol):
    @property
    def frozen(self) -> bool:
        """Whether the encoder stays as it is from now on. Once true, it stays true."""

    def learn(self, batch: Batch) -> "torch.nn.Module | None":
        """Returns the encoder, from uint8 pixels to an embedding, if this batch moved it."""

    def scores(self, pixels: Pixels, embeddings: Floats) -> Floats:
        """The method's own logits, which the exported files must match. The embeddings come from
        the exported encoder, so a method that moves the encoder starts from the pixels."""

    def export_head(self) -> bytes:
        """An ONNX graph from `embedding` to `scores` (logits) and `familiarity`."""

    def tensors(self) -> Tensors:
        """All that the method keeps between batches. Its constructor takes them back."""


@runtime_checkable
class Editable(Protocol):
    """Every learner that a live trainer runs."""

    def regroup(self, groups: Groups, images: Sequence[int]) -> None:
        """Each group of classes becomes one class, and a class in no group is forgotten. `images`
        is how many each has had."""


@runtime_checkable
class Subtractive(Protocol):
    """A method that can take images out again can be measured without eval images."""

    def without(self, embeddings: Floats, targets: Targets) -> AbstractContextManager[None]:
        """For a while, it is as if it had not learned these."""


@runtime_checkable
class Summing(Protocol):
    """A learner that is the sum of its lessons, so that any of them can be taken away."""

    # One that cannot is added up again without them.
    subtracts_lessons: bool

    def summarise(self, embeddings: RowView, rows: Sequence[int]) -> Any:
        """The statistics of these rows, or None if there are none. It learns nothing by this."""

    def constants(self) -> Tensors:
        """Those of its tensors that no lesson changes."""

    def add_statistics(self, parts: Iterable[tuple[int, Any]], sign: int) -> None:
        """Each part with its target."""

    def absorb(self, other: Any, targets: Sequence[int]) -> None:
        """Adds all that another of its kind has learned, given a target for each class there."""


@runtime_checkable
class Carrying(Protocol):
    """A learner that can move to another encoder, given some images that both have embedded."""

    def carried(self, old: Floats, new: Floats, targets: Targets) -> Learner:
        """Its like on the other encoder. A target is -1 where an image's class is not known."""


@runtime_checkable
class Whitening(Protocol):
    """A method that knows how its classes vary helps to group images of classes that it lacks."""

    def whitened(self, embeddings: Floats) -> Floats: ...


@dataclass(frozen=True)
class Glimpse:
    """Of one of a stream's first images."""

    side: int
    grey: bool
    # Of the whole file, where `side` may be that of a smaller copy.
    size: tuple[int, int] = 0, 0


@dataclass(frozen=True)
class Start:
    """What a new home begins with."""

    # What the method chose for the settings that were left open.
    chosen: dict[str, object]
    width: int
    height: int
    # None if the first batch is to make it.
    encoder: CachedEncoder | None = None


@dataclass(frozen=True)
class Method(ABC):
    """A way to learn. Asking it anything imports no torch, which only its learner may need."""

    # Its learner's module and class, within its family.
    place: str
    # With its paper in brackets.
    summary: str
    # Beside the encoder or the network.
    keeps: str
    # The work of a batch. A factor is the images that train the network for each one given.
    cost: str = "one pass"
    # The settings that it reads and some other methods do not.
    switches: tuple[str, ...] = ()
    # Whether its learner is `Whitening`, and whether it is `Summing`.
    whitens: bool = False
    sums_lessons: bool = False
    keeps_images: bool = False
    # Something of each image, from which it learns again.
    keeps_features: bool = False
    incremental: bool = True

    heading: ClassVar[str]
    # The share of the old classes' probe images that an update may lose.
    harm_budget: ClassVar[float]
    # Whether its embeddings are those of any other method with the same settings.
    shares_embeddings: ClassVar[bool]

    @property
    def replay_only(self) -> bool:
        return self.keeps_images or self.keeps_features or not self.incremental

    def as_set(self, settings: LearningSettings) -> "Method":
        """The form that these settings give it."""
        return self

    @abstractmethod
    def create(self, settings: LearningSettings, tensors: Tensors) -> Learner:
        """Given no tensors, a learner starts from nothing."""

    @abstractmethod
    def check(self, settings: LearnerSettings) -> str | None:
        """Refuses a new home's settings, or gives a warning about them."""

    @abstractmethod
    def start(self, settings: LearnerSettings, look: Callable[[], list[Glimpse]]) -> Start | None:
        """None if it needs to see some images first, and there are none."""

    @abstractmethod
    def shaping(self, settings: LearnerSettings, foreign: set[str]) -> dict[str, Any]:
        """Only the settings that can change its figures. `foreign` are other methods' switches."""

    def has_encoder(self, settings: LearnerSettings, name: str, encoder: Encoder) -> bool:
        """Whether this name stands for the encoder that a home has."""
        return False

    def gpu_embedder(self, settings: LearnerSettings, encoder: Encoder) -> Embedder | None:
        """A quicker way to the embeddings than the served file."""
        return None
