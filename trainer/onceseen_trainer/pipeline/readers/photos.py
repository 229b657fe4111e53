"""For classes, a photo is one image. Its methods are all that is asked of any reader."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

from pydantic import JsonValue

from onceseen_protocol.boxes import GOOD
from onceseen_protocol.datasets import DataSet
from onceseen_protocol.errors import BadRecordError, OnceseenError
from onceseen_protocol.images import Preprocessing, decode
from onceseen_protocol.models.runtime import Model
from onceseen_protocol.records import LabelledImage
from onceseen_trainer.home.images import LearnedImages
from onceseen_trainer.home.spool import Decoded
from onceseen_trainer.learners.settings import LearningSettings


@dataclass(frozen=True)
class PhotoReader:
    settings: LearningSettings

    # What a new home has in place of the usual.
    framing: ClassVar[dict[str, str]] = {}
    policy: ClassVar[dict[str, JsonValue]] = {}
    # So much of a file's hash starts the hashes of all that it teaches.
    hash_bytes: ClassVar[int] = 32
    records_at_once: ClassVar[int] = 64

    def check(self) -> None:
        """Refuses a new home's settings."""
        if self.settings.tiles > 1:
            raise OnceseenError(
                "Tiles are for objects and flaws. Give --task objects or flaws too."
            )
        if self.settings.good != GOOD:
            raise OnceseenError("--good is for inspecting parts. Give --task flaws too.")

    def check_first(self, data: DataSet) -> None:
        """Refuses a data set that a home cannot begin with."""

    def completed(
        self, image: LabelledImage, learned: LearnedImages, newest: Callable[[], Model | None]
    ) -> LabelledImage:
        """With all that the task needs to know of it."""
        if not image.label:
            raise BadRecordError(
                "it has boxes and no label, and this home learns classes. To find objects, make "
                "a home with --task objects"
            )
        return replace(image, skipped_boxes=())

    def examples(self, image: LabelledImage, digest: bytes, how: Preprocessing) -> list[Decoded]:
        about = not image.can_measure, image.correct
        return [Decoded(digest, image.label, image.split, decode(image.data, how), *about)]

    def sighted(self, image: bytes, digest: bytes, label: str, how: Preprocessing) -> list[Decoded]:
        """Of a sighting. The last is the thing that was seen."""
        return self.examples(LabelledImage(image, label), digest, how.uncropped)

    def shown(self, image: bytes, digest: bytes) -> bytes:
        """What a person sees of a sighting."""
        return image

    def to_unlearn(self, image: bytes, hashes: list[bytes], how: Preprocessing) -> list[Decoded]:
        """Given a file, and the hashes of all that it has taught."""
        return self.examples(LabelledImage(image, ""), hashes[0], how)
