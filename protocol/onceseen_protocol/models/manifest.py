"""What a model version is made of. Readers ignore fields that they do not know."""

import math
from datetime import datetime
from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from onceseen_protocol.boxes import Task
from onceseen_protocol.errors import DamagedFileError, OnceseenError, first_problem
from onceseen_protocol.files import FileRef
from onceseen_protocol.images import Preprocessing

# A manifest has the oldest format that can hold it. So a node that reads only the first goes on
# following a model of classes, and refuses one of a later task.
FORMATS: dict[Task, int] = {"classes": 1, "objects": 2, "flaws": 3}
SCHEMA_VERSION = max(FORMATS.values())

ProbeKind = Literal["eval", "held_out", "mixed"]
PROBE_NAMES: dict[str, str] = {
    "eval": "eval images",
    "held_out": "held-out training images",
    "mixed": "eval and held-out images",
    "altered": "training images, mostly altered copies",
    "site": "unlabelled photos from the site",
}


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class _Versioned(_Frozen):
    schema_version: int = 1


class EncoderVariant(_Frozen):
    precision: str
    file: FileRef


class Encoder(_Frozen):
    name: str
    # A digest of the source weights and their preprocessing, or of a trained network's file.
    identity: str
    variants: list[EncoderVariant] = Field(min_length=1)

    @property
    def cpu_file(self) -> FileRef:
        """The first variant is the one that the head was learned on."""
        return self.variants[0].file

    @property
    def gpu_file(self) -> FileRef:
        """A GPU has no kernels for the int8 file's operators."""
        floats = (variant.file for variant in self.variants if variant.precision == "float32")
        return next(floats, self.cpu_file)


class Metrics(_Frozen):
    """Ratios from 0 to 1. What was not measured is None."""

    probe: ProbeKind | None = None
    accuracy: float | None = None
    forgetting: float | None = None
    average_incremental_accuracy: float | None = None
    # The images behind accuracy, and those behind forgetting.
    probe_images: int | None = None
    forgetting_images: int | None = None
    # How much of forgetting chance could explain, on so many images.
    forgetting_margin: float | None = None
    # For objects. Where mAP50 is measured, `accuracy` is that too. The error is in objects a photo.
    map50: float | None = None
    map: float | None = None
    count_error: float | None = None
    # For flaws: the shares of flawed parts that pass and of good ones that do not, and the photos
    # behind each.
    auroc: float | None = None
    missed: float | None = None
    false_alarms: float | None = None
    flawed_images: int | None = None
    good_images: int | None = None

    def of_the_task(self) -> dict[str, float | None]:
        """Those that are of the whole model, and so do not follow from its classes' scores."""
        names = "count_error", "auroc", "missed", "false_alarms", "flawed_images", "good_images"
        return {name: getattr(self, name) for name in names}


class Thresholds(_Frozen):
    unknown_below: float | None = None
    # The share of known images that it is meant to call unknown, and what it was worked out from.
    reject_budget: float | None = None
    calibrated_on: str | None = None
    calibration_images: int = 0
    # The head's scores are the method's own times this.
    confidence_scale: float = 1

    @property
    def least_familiarity(self) -> float:
        return -math.inf if self.unknown_below is None else self.unknown_below


class ClassFacts(_Frozen):
    id: str
    metadata: dict[str, str] = Field(default_factory=dict)
    aliases: tuple[str, ...] = ()


class Product(_Frozen):
    """For flaws, the good parts that look alike. Each has a file of its own, so that an update
    downloads only those that it changes."""

    bank: FileRef
    # The kinds of flaw that are in the bank, in the order of its distances.
    kinds: tuple[str, ...]
    # The score above which a part is flawed, and the good photos that taught and that set it.
    threshold: float = Field(gt=0)
    images: int
    calibration_images: int


class Manifest(_Versioned):
    home_id: str
    version: int = Field(ge=1)
    # The version that this one learned on from. A rollback takes that of the version it restores.
    parent: int | None = Field(default=None, ge=0)
    created_at: datetime
    task: Task = "classes"
    method: str
    labels: list[str] = Field(min_length=1)
    # By label. An older trainer gives none.
    classes: dict[str, ClassFacts] = Field(default_factory=dict)
    preprocessing: Preprocessing
    encoder: Encoder
    head: FileRef
    # For objects, it stands between the encoder and the head.
    finder: FileRef | None = None
    # For flaws, the label of good parts. The head chooses among the products.
    good: str | None = None
    products: tuple[Product, ...] = ()
    thresholds: Thresholds = Thresholds()
    metrics: Metrics = Metrics()
    # By stream id, then by partition: the next offset when the newest batch closed.
    positions: dict[str, dict[int, int]] = Field(default_factory=dict)

    @property
    def parent_version(self) -> int:
        """0 for a first version."""
        return self.version - 1 if self.parent is None else self.parent

    @property
    def learned_files(self) -> list[FileRef]:
        return [self.head, *filter(None, [self.finder]), *(p.bank for p in self.products)]

    @property
    def files(self) -> list[FileRef]:
        return [*(variant.file for variant in self.encoder.variants), *self.learned_files]


class Pointer(_Versioned):
    version: int = Field(ge=1)
    manifest: FileRef


Document = TypeVar("Document", Manifest, Pointer)


def parse_document(kind: type[Document], data: bytes, name: str) -> Document:
    try:
        found = _Versioned.model_validate_json(data).schema_version
        if found > SCHEMA_VERSION:
            raise OnceseenError(
                f"{name} has format {found}, and this Onceseen reads up to {SCHEMA_VERSION}. "
                "Upgrade Onceseen."
            )
        return kind.model_validate_json(data)
    except ValidationError as error:
        raise DamagedFileError(
            f"{name} is damaged or not part of a model store ({first_problem(error)})"
        ) from error
