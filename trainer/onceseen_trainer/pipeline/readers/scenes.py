"""For objects, each box counts as an image, and so does the scene that it is in."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import JsonValue

from onceseen_protocol.boxes import FILE_BYTES, Box, Edges, box_hash, edges_in
from onceseen_protocol.datasets import DataSet
from onceseen_protocol.errors import BadRecordError, OnceseenError
from onceseen_protocol.images import Preprocessing, opened
from onceseen_protocol.images.decoding import upright_size
from onceseen_protocol.images.encoding import as_jpeg
from onceseen_protocol.images.views import View, views_of
from onceseen_protocol.models.objects import PRESENT, SceneModel
from onceseen_protocol.models.runtime import Model
from onceseen_protocol.records import LabelledImage
from onceseen_trainer.encoders.presets import UNCHOSEN
from onceseen_trainer.encoders.source import is_own_file
from onceseen_trainer.home.images import SCENES, LearnedImages
from onceseen_trainer.home.spool import Decoded, Place
from onceseen_trainer.learners.catalogue import find_method
from onceseen_trainer.pipeline.readers.photos import PhotoReader

NO_BOXES = (
    "To find objects, a home needs some photos with boxes first. Give it a COCO, YOLO or VOC data "
    "set, and if you send that, say --task objects"
)
# In a hash, where no box's edges start so.
_SCENE = 0xFF
# A smaller photo is a crop, and no camera's whole picture.
_LEAST_SIDE = 200
# The presence that will do for the one object in a photo, which may be like no known one.
_FAINT = 0.05
# Around an object in the inbox, as a share of its sides.
_MARGIN = 0.2


class SceneReader(PhotoReader):
    framing: ClassVar[dict[str, str]] = {"fit": "pad"}
    # At one in twenty, most trays would have a wrong count.
    policy: ClassVar[dict[str, JsonValue]] = {"reject_budget": 0.01}
    hash_bytes = FILE_BYTES
    # So a batch is learned before the next one's photos need the model.
    records_at_once = 1

    def check(self) -> None:
        if not find_method((settings := self.settings).method).sums_lessons:
            raise OnceseenError(f"{settings.method} cannot find objects. Leave out --method.")
        if settings.adapt or is_own_file(settings.encoder):
            raise OnceseenError(
                "Finding objects needs DINOv2 as it is. Leave out adapt and encoder."
            )
        if settings.preset not in (*UNCHOSEN, "fast"):
            raise OnceseenError("For finding objects, the presets are standard and fast.")

    def check_first(self, data: DataSet) -> None:
        if all(each.label for each in data.examples):
            raise OnceseenError(f"{NO_BOXES}.")

    def completed(
        self, image: LabelledImage, learned: LearnedImages, newest: Callable[[], Model | None]
    ) -> LabelledImage:
        """The model boxes a photo that has only a label. One that comes again keeps its box."""
        if image.bad_boxes:
            raise BadRecordError(image.bad_boxes)
        if image.boxes is not None:
            return image
        if image.split == "eval":
            raise BadRecordError("it has no boxes, and an eval photo needs true ones")
        earlier = learned.starting_with(hashlib.sha256(image.data).digest()[:FILE_BYTES])
        if len(boxes := [edges_in(each) for each in earlier if each[FILE_BYTES] != _SCENE]) != 1:
            boxes = [_only_object(image.data, newest())]
        return replace(image, boxes=(Box(image.label, boxes[0]),))

    def examples(self, image: LabelledImage, digest: bytes, how: Preprocessing) -> list[Decoded]:
        """Each tile is a scene. A box whose centre is outside the home's crop is in none."""
        boxes, found = [(box_hash(digest, box.edges), box.label) for box in image.boxes or ()], []
        for tile, view, place in _tiles(image.data, digest, how):
            own = [(box, label) for box, label in boxes if view.framing.owns(edges_in(box))[0]]
            hashes = sorted({box for box, _ in boxes})
            start = digest[:FILE_BYTES] + bytes([_SCENE, tile])
            scene = (start + hashlib.sha256(b"".join(hashes)).digest())[: len(digest)]
            about = image.split, view.pixels, not image.can_measure, image.correct
            whole = place.model_copy(update={"boxes": tuple(each.hex() for each in hashes)})
            found.append(Decoded(scene, SCENES, *about, whole))
            found += (Decoded(box, label, *about, _around(box, place)) for box, label in own)
        return found

    def sighted(self, image: bytes, digest: bytes, label: str, how: Preprocessing) -> list[Decoded]:
        boxed = LabelledImage(image, "", boxes=(Box(label, edges_in(digest)),))
        return self.examples(boxed, digest, how.uncropped)

    def shown(self, image: bytes, digest: bytes) -> bytes:
        with opened(image, max(upright_size(image))) as whole:
            start, end = np.reshape(edges_in(digest), (2, 2)) * whole.size
            margin = (end - start) * _MARGIN + 1
            left, top = (start - margin).clip(min=0).round()
            right, bottom = (end + margin).clip(max=whole.size).round()
            return as_jpeg(whole.crop((left, top, right, bottom)))

    def to_unlearn(self, image: bytes, hashes: list[bytes], how: Preprocessing) -> list[Decoded]:
        found = []
        for tile, view, place in _tiles(image, hashes[0], how):
            for digest in hashes:
                if digest[FILE_BYTES] == _SCENE:
                    if digest[FILE_BYTES + 1] == tile:
                        found.append(Decoded(digest, "", "train", view.pixels, place=place))
                elif view.framing.owns(edges_in(digest))[0]:
                    found.append(
                        Decoded(digest, "", "train", view.pixels, place=_around(digest, place))
                    )
        return found


def _tiles(image: bytes, digest: bytes, how: Preprocessing) -> Iterator[tuple[int, View, Place]]:
    for tile, view in enumerate(views_of(image, how)):
        yield tile, view, Place(picture=f"{digest.hex()} {tile}", framing=view.framing)


def _around(box: bytes, place: Place) -> Place:
    return place.model_copy(update={"edges": edges_in(box)})


def _only_object(image: bytes, model: Model | None) -> Edges:
    """Beside known objects, it may be the only unknown one."""
    if not isinstance(model, SceneModel):
        raise BadRecordError(f"it has no boxes. {NO_BOXES}")
    advice = (
        "Give the camera's whole picture of one object, or give its boxes (send --task objects)"
    )
    if max(upright_size(image)) < _LEAST_SIDE:
        raise BadRecordError(f"it has no boxes, and seems to be a crop. {advice}")
    views = views_of(image, model.manifest.preprocessing)
    found = model.propose(views, [model.encoder.embed(view.pixels) for view in views], _FAINT)
    if not len(found.boxes):
        raise BadRecordError(f"it has no boxes, and the model finds nothing in it. {advice}")
    chosen = found.presence >= min(found.presence.max(), PRESENT)
    if (count := chosen.sum()) > 1:
        chosen &= found.familiarity < model.manifest.thresholds.least_familiarity
    if chosen.sum() != 1:
        raise BadRecordError(
            f"it has no boxes, and the model finds {count} objects in it. {advice}"
        )
    left, top, right, bottom = found.boxes[chosen][0].tolist()
    return left, top, right, bottom
