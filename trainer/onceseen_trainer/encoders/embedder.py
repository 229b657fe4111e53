"""Turning images into embeddings, wherever that runs."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Protocol

from onceseen_protocol.images import Pixels
from onceseen_protocol.models.runtime import Floats, OnnxEncoder, shared_encoder
from onceseen_protocol.parallel import map_in_threads
from onceseen_trainer.encoders.cluster import cluster_at


class Embedder(Protocol):
    # The same for the same embeddings.
    name: str

    def each(self, images: Iterable[Pixels]) -> Iterator[Floats]: ...


class OnnxEmbedder:
    """Runs the very file that edge nodes run. One single-threaded run per core is faster than one
    run that uses them all."""

    def __init__(self, path: Path, threads: int, workers: str | None = None) -> None:
        self.name, self.encoder, self.threads = path.name, encoder_in(path), threads
        self._path, self._workers = path, workers

    def each(self, images: Iterable[Pixels]) -> Iterator[Floats]:
        here = partial(map_in_threads, self.encoder.embed, threads=self.threads)
        if not self._workers:
            return here(images)
        there, file = partial(_on_a_worker, self.name), (self.name, self._path.read_bytes)
        return cluster_at(self._workers).map(there, here, images, file)


def encoder_in(path: Path) -> OnnxEncoder:
    """Of a file that is named by its digest."""
    return shared_encoder(partial(OnnxEncoder, path, 1), path.name, 1)


_ENCODERS_ON_A_WORKER = 3
_loaded: dict[str, OnnxEncoder] = {}


def _on_a_worker(name: str, pixels: Pixels, read: Callable[[], bytes]) -> Floats:
    if name not in _loaded:
        if len(_loaded) >= _ENCODERS_ON_A_WORKER:
            del _loaded[next(iter(_loaded))]
        _loaded[name] = OnnxEncoder(read(), 1)
    return _loaded[name].embed(pixels)
