"""What is known of each class, and of how an update treated it."""

import hashlib
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

ClassProbeKind = Literal["eval", "held_out"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Score(Frozen):
    probe: ClassProbeKind
    correct: int
    total: int
    # How far the class is below its best, and the fewest images that any part of that was seen on.
    forgetting: float | None = None
    forgetting_images: int = 0
    # The wrong answers, and how often each was given.
    mistaken_for: dict[str, int] = Field(default_factory=dict)
    # For a class whose boxes were looked for in scenes. `total` then counts those boxes.
    ap50: float | None = None
    ap: float | None = None
    count_error: float | None = None

    @property
    def accuracy(self) -> float:
        return self.correct / self.total if self.ap50 is None else self.ap50

    @model_validator(mode="before")
    @classmethod
    def _from_format_3(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and (best := fields.get("best_before")) is not None:
            total = fields["total"]
            return fields | {
                "forgetting": best - fields["correct"] / total,
                "forgetting_images": total,
            }
        return fields


class KnownClass(Frozen):
    name: str
    images: int
    first_version: int
    first_batch: str
    score: Score | None = None
    id: str = ""
    metadata: dict[str, str] = Field(default_factory=dict)
    # Other labels that mean this class.
    aliases: tuple[str, ...] = ()
    # A paused class is kept and learns, and is never an answer.
    paused: bool = False
    # In a combined home, the aliases and the metadata's keys that came from the sites.
    site_aliases: tuple[str, ...] = ()
    site_keys: tuple[str, ...] = ()

    def model_post_init(self, _: object) -> None:
        """No version number comes twice, so no id does. A rename copies it."""
        if not self.id:
            birth = f"{self.first_version} {self.name}".encode()
            self.__dict__["id"] = hashlib.sha256(birth).hexdigest()[:12]


class RunningMean(Frozen):
    total: float = 0
    count: int = 0


class Finding(Frozen):
    """Something that the release gate noticed about two classes."""

    kind: Literal[
        "harm", "collision", "contradiction", "mix-up", "unseen", "resemblance", "suspect", "unlike"
    ]
    label: str
    rival: str
    # For harm, the accuracy that the class lost. Otherwise, the images that went to the rival.
    share: float
    # The files that it is about, the worst first.
    photos: tuple[str, ...] = ()

    @property
    def holds(self) -> bool:
        return self.kind not in ("resemblance", "suspect", "unlike")

    def __str__(self) -> str:
        label, rival, share = f"'{self.label}'", f"'{self.rival}'", f"{self.share:.0%}"
        if self.kind == "harm" and not self.rival:
            return f"{label} lost {share} of its average precision"
        if self.kind == "harm":
            return f"{label} lost {share} of its probe images, most to {rival}"
        if self.kind == "collision":
            return f"{label} cannot be told from the known {rival}, which takes {share} of it"
        if self.kind == "contradiction":
            return f"{share} of the images sent as {label} look like others, most like {rival}"
        if self.kind == "mix-up":
            return (
                f"the labels look mixed up, as {share} of {label} goes to others, most to {rival}"
            )
        if self.kind == "suspect":
            return f"some photos that were taught as {label} look flawed: {', '.join(self.photos)}"
        if self.kind == "unlike":
            return f"{label} looks like two different things at {self.rival}"
        if self.kind == "unseen":
            return f"too few of the photos plainly show {label}, which may be lost"
        return f"{label} may be the same as {rival}, as {share} of its new images looked like it"
