"""Embedding on the GPU, with the network that an encoder's file was exported from."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images import Pixels
from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.encoders.embedder import OnnxEmbedder
from onceseen_trainer.encoders.machine import Machine, explaining_memory_errors
from onceseen_trainer.encoders.networks import load_pretrained
from onceseen_trainer.encoders.presets import View
from onceseen_trainer.encoders.source import find_weights, identify

_IMAGES_AT_ONCE = 64


class TorchEmbedder:
    def __init__(self, name: str, view: View, identity: str, machine: Machine) -> None:
        if identify(weights := find_weights(name), view) != identity:
            raise OnceseenError(f"{weights} no longer has the weights that the home was made with.")
        self.name = f"{identity} {machine.dtype}"
        self._machine = machine
        self._network = load_pretrained(weights, view)
        machine.place(self._network)

    def each(self, images: Iterable[Pixels]) -> Iterator[Floats]:
        return _embedded(self._network, self._machine, images)


class TrainedEmbedder(OnnxEmbedder):
    """For a network that has just been trained, and must see every eval image again. Its file is
    in float32, so the two give the same embeddings."""

    def __init__(self, path: Path, threads: int, network: torch.nn.Module, device: str) -> None:
        super().__init__(path, threads)
        self._network, self._machine = network, Machine(torch.device(device))
        self._machine.place(network)

    def each(self, images: Iterable[Pixels]) -> Iterator[Floats]:
        return _embedded(self._network, self._machine, images)


def _embedded(
    network: torch.nn.Module, machine: Machine, images: Iterable[Pixels]
) -> Iterator[Floats]:
    remaining = iter(images)
    while group := list(islice(remaining, _IMAGES_AT_ONCE)):
        with torch.no_grad(), explaining_memory_errors():
            pixels = torch.from_numpy(np.stack(group)).to(machine.device)
            embeddings = machine.run(network, pixels).cpu().numpy()
        yield from embeddings
