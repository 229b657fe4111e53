"""The training engine against a plain loop, and a trained network on real photos."""

import csv
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import httpx
import numpy as np

from benchmarks.support.row import Row
from benchmarks.support.shop import Shop, accuracy_of
from onceseen_protocol.images import Pixels
from onceseen_trainer.encoders.devices import uses_gpu
from onceseen_trainer.learners.contract import Targets
from onceseen_trainer.pipeline.settings import TrainerSettings, load_settings
from tests.support.processes import run, server, wait_until

# Images per class and epochs, by whether there is a GPU.
_SIZES = {
    False: {"small-cnn": (384, 4), "cifar-resnet18": (64, 1)},
    True: {"small-cnn": (5120, 4), "cifar-resnet18": (5120, 4)},
}
_ACCURACY_NOISE = 0.03


@dataclass(frozen=True)
class _Race:
    """Two tasks of five digits each, at CIFAR's size and with the paper's recipe."""

    settings: TrainerSettings
    mnist: Path
    images_per_class: int
    folder: Path

    def digits(self, split: str, values: range) -> tuple[Pixels, Targets]:
        with np.load(self.mnist) as file:
            grey, targets = file[f"x_{split}"], file[f"y_{split}"].astype(np.int64)
        count = self.images_per_class
        rows = np.concatenate([np.flatnonzero(targets == value)[:count] for value in values])
        return np.pad(grey[rows], ((0, 0), (2, 2), (2, 2)))[..., None].repeat(3, 3), targets[rows]

    def tasks(self) -> list[tuple[Pixels, Targets]]:
        return [self.digits("train", values) for values in (range(5), range(5, 10))]

    def plain(self) -> tuple[float, float]:
        # Ours is the slower choice on an idle machine.
        del os.environ["OMP_WAIT_POLICY"]
        import torch

        from benchmarks.peers.plain_loop import PlainLoop

        settings = self.settings
        assert settings.backbone
        assert settings.epochs
        torch.manual_seed(settings.seed)
        torch.set_num_threads(settings.threads)
        device = "cuda" if uses_gpu(settings.device) else "cpu"
        loop = PlainLoop(settings.method, settings.backbone, settings.epochs, device)
        seconds = sum(loop.learn(*task) for task in self.tasks())
        pixels, targets = self.digits("test", range(10))
        return seconds, np.mean(loop.answers(pixels) == targets)

    def engine(self) -> tuple[float, float]:
        from tests.support.lessons import Pupil

        os.chdir(self.folder)
        pupil = Pupil(**self.settings.model_dump())
        for task in self.tasks():
            pupil.learn_these(*task)
        lines = (csv.DictReader(path.read_text().split()) for path in pupil.folder.glob("*.csv"))
        seconds = sum(float(line["seconds"]) for each in lines for line in each)
        pixels, targets = self.digits("test", range(10))
        answers = [pupil.scores(each).argmax(1) for each in np.array_split(pixels, 50)]
        return seconds, np.mean(np.concatenate(answers) == targets)


def _in_new_process(run: Callable[[], tuple[float, float]]) -> tuple[float, float]:
    """The engine tunes its process, which must not help the plain loop."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(run).result()


def against_a_plain_loop(shop: Shop) -> Iterator[Row]:
    for method, backbone in races():
        yield race(method, backbone, shop.grocery.parent / "mnist.npz", shop.folder())


def races() -> list[tuple[str, str]]:
    backbones = _SIZES[uses_gpu(load_settings().device)]
    return [(method, backbone) for backbone in backbones for method in ("pass", "il2a")]


def race(method: str, backbone: str, mnist: Path, folder: Path) -> Row:
    gpu = uses_gpu(load_settings().device)
    (count, epochs), target = _SIZES[gpu][backbone], 5 if gpu else 1.5
    settings = load_settings(
        method=method, variant="paper", backbone=backbone, image_size=32, epochs=epochs
    )
    both = _Race(settings, mnist, count, folder)
    (plain, plain_accuracy), (ours, accuracy) = map(_in_new_process, (both.plain, both.engine))
    images = 10 * count * epochs
    return Row(
        f"{method} on {backbone}, on the {'GPU' if gpu else 'CPU'}, against a plain loop",
        f"{plain / ours:.2f} times ({images / ours:.0f} against {images / plain:.0f} "
        f"images/s); accuracy {accuracy:.1%} against {plain_accuracy:.1%}",
        f"{target} times, at the same accuracy",
        plain / ours >= target and accuracy >= plain_accuracy - _ACCURACY_NOISE,
    )


def pass_beside_prototype(shop: Shop) -> Iterator[Row]:
    """Both on a pretrained ResNet-18, through Kafka to an edge node."""
    with shop.broker() as broker:
        stream = broker.topic(partitions=1)
        run("send", shop.train, "--to", stream, "--classes-per-batch", 9)
        for method in ("pass", "prototype"):
            yield _through_an_edge_node(shop, stream, method)


def _through_an_edge_node(shop: Shop, stream: str, method: str) -> Row:
    logs, started = shop.folder(), time.perf_counter()
    flags = "--from", stream, "--home", shop.folder(), "--method", method, "--encoder", "resnet18"
    with (
        server("train", *flags, log=logs / "trainer") as trainer,
        server("serve", "--models", trainer.url, log=logs / "edge", cache_dir=logs) as edge,
        httpx.Client(base_url=edge.url) as client,
    ):
        wait_until(lambda: client.get("/v2/health/ready").json().get("version") == 9, 3600, pause=1)
        minutes = (time.perf_counter() - started) / 60
        photos = shop.untuned_photos()
        answers = {p: client.post("/predict", content=p.read_bytes()).json() for p in photos}
    return Row(
        f"{method} on a pretrained ResNet-18, on the {len(photos):,} test photos not used to tune",
        f"{accuracy_of(answers, photos):.1%}, learned in {minutes:.0f} minutes",
    )
