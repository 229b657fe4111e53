"""A data set that has been found, and the images that it gives for a task."""

import threading
from collections.abc import Iterator
from functools import lru_cache

from onceseen_protocol.boxes import check_count
from onceseen_protocol.datasets.files import Files, UnreadableError, is_video
from onceseen_protocol.datasets.layouts import Choices
from onceseen_protocol.datasets.photos import Example, Photo
from onceseen_protocol.datasets.skipped import Skipped
from onceseen_protocol.datasets.videos import frames_of
from onceseen_protocol.errors import BadImageError, BadRecordError
from onceseen_protocol.images.decoding import upright_size
from onceseen_protocol.images.encoding import Scene
from onceseen_protocol.progress import track
from onceseen_protocol.records import Split

_SPLITS: dict[str | None, Split] = {"training": "train", "validation": "eval", "test": "eval"}


class DataSet:
    """`photos` is what the layout says, boxes included. `examples` is what a home learns."""

    def __init__(self, files: Files, layout: str, photos: list[Photo], choices: Choices) -> None:
        """A split picks that part, and applies to the photos that are in none."""
        self._keeps_scenes, split = choices.task == "objects", choices.split
        # For flaws, the label of good parts.
        self.good = choices.good if choices.task == "flaws" else None
        self._files = files
        self.layout = layout
        # The frames of a video come one after another, and so do a photo's boxes of one class.
        self._frames = lru_cache(maxsize=2)(self._read_frames)
        self._scene = lru_cache(maxsize=2)(lambda path: Scene.of(files.image(path)))
        self._decoding = threading.Lock()
        self.photos = [p for p in photos if split is None or _SPLITS.get(p.part, split) == split]
        has_videos = any(is_video(photo.path) for photo in self.photos)
        self.examples = [
            example
            for photo in (
                track(self.photos, "Scanning", len(photos)) if has_videos else self.photos
            )
            for example in self._examples_of(photo, _SPLITS.get(photo.part, split or "train"))
        ]

    @property
    def skipped(self) -> list[Skipped]:
        return self._files.skipped

    def without_validation(self) -> list[Example]:
        """Where there are both, a figure is of the test photos alone."""
        kept = [each for each in self.examples if each.photo.part != "validation"]
        return kept if any(each.split == "eval" for each in kept) else self.examples

    def source(self, example: Example) -> str:
        shown = self._files.shown(example.photo.path)
        if example.frame is not None:
            return f"{shown} frame {example.frame + 1}"
        return shown if example.box is None else f"{shown} box {example.box + 1}"

    def read(self, example: Example) -> bytes:
        """As an image file. Threads may share a data set."""
        photo = example.photo
        if example.frame is not None:
            try:
                with self._decoding:
                    return self._frames(photo.path)[example.frame]
            except (UnreadableError, IndexError) as error:
                raise BadImageError(f"the video has changed ({error})") from None
        if not example.label:
            _check_upright(photo, *upright_size(data := self._files.image(photo.path)))
            return data
        if example.box is None or (edges := photo.boxes[example.box].edges) == (0, 0, 1, 1):
            return self._files.image(photo.path)
        with self._decoding:
            scene = self._scene(photo.path)
        _check_upright(photo, *scene.samples.size)
        return scene.cut(edges)

    def close(self) -> None:
        self._files.close()

    def _examples_of(self, photo: Photo, split: Split) -> Iterator[Example]:
        if is_video(photo.path) and photo.label:
            try:
                frames = range(len(self._frames(photo.path)))
            except UnreadableError as error:
                self._files.skip(photo.path, str(error))
                return
            yield from (Example(photo, photo.label, split, frame=frame) for frame in frames)
        elif photo.label:
            yield Example(photo, photo.label, split)
        elif self._keeps_scenes:
            try:
                check_count(len(photo.boxes))
                yield Example(photo, "", split)
            except BadRecordError as error:
                self._files.skip(photo.path, str(error))
        elif photo.boxes:
            yield from (Example(photo, b.label, split, box=n) for n, b in enumerate(photo.boxes))
        else:
            self._files.skip(photo.path, "a photo with no box")

    def _read_frames(self, path: str) -> list[bytes]:
        with self._files.open(path) as file:
            return frames_of(file)


def _check_upright(photo: Photo, width: int, height: int) -> None:
    if photo.size and (photo.size[0] - photo.size[1]) * (width - height) < 0:
        raise BadImageError(
            "its boxes were drawn on the photo lying on its side. Export them again with the "
            "photos turned upright"
        )
