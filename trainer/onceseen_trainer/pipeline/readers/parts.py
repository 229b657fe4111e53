"""For flaws, a photo counts as one image, however many tiles it takes."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np

from onceseen_protocol.datasets import DataSet
from onceseen_protocol.datasets.inspection import kind_of
from onceseen_protocol.errors import BadRecordError, OnceseenError
from onceseen_protocol.images import Preprocessing
from onceseen_protocol.images.views import views_of
from onceseen_protocol.models.runtime import Model
from onceseen_protocol.records import LabelledImage
from onceseen_protocol.text import a_few
from onceseen_trainer.encoders.presets import UNCHOSEN
from onceseen_trainer.encoders.source import is_own_file
from onceseen_trainer.home.images import LearnedImages
from onceseen_trainer.home.spool import Decoded, Place
from onceseen_trainer.learners.settings import PATCH_BANK
from onceseen_trainer.pipeline.readers.photos import PhotoReader


class PartReader(PhotoReader):
    framing: ClassVar[dict[str, str]] = {"fit": "tile"}
    # Each may take 7 MB.
    records_at_once = 16

    def check(self) -> None:
        if (settings := self.settings).method != PATCH_BANK:
            raise OnceseenError(f"{settings.method} cannot inspect parts. Leave out --method.")
        if settings.adapt or is_own_file(settings.encoder) or settings.preset not in UNCHOSEN:
            raise OnceseenError(
                "Inspecting parts needs DINOv2 as it is. Leave out adapt, preset and encoder."
            )

    def check_first(self, data: DataSet) -> None:
        labels = sorted({each.label for each in data.examples if each.split == "train"})
        if self.settings.good not in labels:
            found = f"These are labelled {a_few(labels)}" if labels else "These are eval photos"
            raise OnceseenError(
                f"To inspect parts, a home needs 16 or more photos labelled '{self.settings.good}' "
                f"first. {found}. If your good parts have another label, give it with --good."
            )

    def completed(
        self, image: LabelledImage, learned: LearnedImages, newest: Callable[[], Model | None]
    ) -> LabelledImage:
        if image.bad_boxes:
            raise BadRecordError(image.bad_boxes)
        if image.skipped_boxes and not (image.label or image.boxes):
            raise BadRecordError(f"it has no label, and {image.skipped_boxes[0]}")
        label, boxes = kind_of(image.label, image.boxes or (), self.settings.good)
        return replace(image, label=label, boxes=boxes)

    def examples(self, image: LabelledImage, digest: bytes, how: Preprocessing) -> list[Decoded]:
        views = views_of(image.data, how)
        place = Place(
            picture=digest.hex(),
            tiles=tuple(view.framing for view in views),
            marks=tuple(box.edges for box in image.boxes or ()),
            source=image.source or "",
            is_sighting=bool(image.feedback_on),
        )
        about = np.stack([view.pixels for view in views]), not image.can_measure, image.correct
        return [Decoded(digest, image.label, image.split, *about, place)]

    def sighted(self, image: bytes, digest: bytes, label: str, how: Preprocessing) -> list[Decoded]:
        (part,) = super().sighted(image, digest, label, how)
        assert part.place
        return [replace(part, place=part.place.model_copy(update={"is_sighting": True}))]
