"""Embedding images with the very file that edge nodes run."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from onceseen_protocol.files import FileRef
from onceseen_protocol.images import Pixels
from onceseen_protocol.models.runtime import Floats, OnnxEncoder
from onceseen_protocol.parallel import map_in_threads
from onceseen_protocol.progress import track
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.rows import RowFile, RowView


class Embedder:
    """One single-threaded run per core is faster than one run that uses them all."""

    def __init__(self, blobs: Blobs, file: FileRef, threads: int) -> None:
        self.encoder = OnnxEncoder(blobs.verified_path(file), threads=1)
        self._threads = threads

    def each(self, images: Iterable[Pixels]) -> Iterator[Floats]:
        return map_in_threads(self.encoder.embed, images, self._threads)

    def to_file(self, images: RowView, path: Path, description: str) -> RowView:
        file = RowFile(path, (0,), np.float32)
        for slot, embedding in enumerate(track(self.each(images), description, len(images))):
            file = RowFile(path, embedding.shape, np.float32)
            file.write(slot, embedding)
        return RowView(file, range(len(images)))
