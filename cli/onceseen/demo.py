"""The whole loop on one machine, with a real trainer and a real edge node as child processes."""

import logging
import math
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import httpx
from PIL import Image

from onceseen.output.terminal import stdout
from onceseen_protocol.configuration import PREFIX
from onceseen_protocol.datasets import open_dataset
from onceseen_protocol.datasets.skipped import log_skipped
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images import as_bytes
from onceseen_protocol.models.manifest import PROBE_NAMES
from onceseen_protocol.progress import log, stderr
from onceseen_protocol.sending import Outgoing, in_batches, send_batches
from onceseen_protocol.streams.folder import FolderStream
from onceseen_protocol.text import counted, percent, printable
from onceseen_trainer.home.home import Home
from onceseen_trainer.learners.catalogue import method_for
from onceseen_trainer.pipeline.intake.turns import has_work
from onceseen_trainer.pipeline.settings import TrainerSettings, load_settings
from onceseen_trainer.service.operations import decide
from onceseen_trainer.service.status import Status, read_status

Found = TypeVar("Found")

_BATCHES = 5
_FLOWER_PHOTOS = 20
_SECONDS_TO_GROUP = 6
_DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_DIGIT_IMAGES = {"train": 50, "test": 20}
_ROW = "{:>7}  {:>7}  {:>6}  {:>8}  {:>10}  {}"


@dataclass(frozen=True)
class _Child:
    process: "subprocess.Popen[bytes]"
    output: Path

    def wait_for(self, look: Callable[[], Found | None]) -> Found:
        while not (found := look()):
            if self.process.poll() is not None:
                last_line = self.output.read_text().strip().rpartition("\n")[2]
                raise OnceseenError(f"The demo's {self.output.stem} stopped: {last_line}")
            time.sleep(0.1)
        return found

    def url(self) -> str:
        return self.wait_for(lambda: re.search(r"http://[\d.]+:\d+", self.output.read_text()))[0]


def run_demo(folder: Path | None) -> None:
    settings = load_settings()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="onceseen-demo-")))
        data = stack.enter_context(open_dataset(folder or _write_digits(scratch / "digits")))
        log_skipped(data.skipped)
        classes = len({example.label for example in data.examples})
        batches = in_batches(data, math.ceil(classes / _BATCHES))
        method_for(settings).start(settings, list)
        log.setLevel(logging.WARNING)

        home = stack.enter_context(Home(scratch / "home", create=True))
        queue = stack.enter_context(closing(FolderStream(home.queue_folder, create="queue")))
        arguments = ["train", "--home", str(home.path), "--encoder", settings.encoder]
        unknowns = ["--unknowns", str(scratch / "unknowns")]
        arguments += ["--preset", settings.preset, *unknowns]
        trainer = stack.enter_context(
            _child(scratch / "trainer.log", arguments, settings.cache_dir)
        )
        arguments = ["serve", "--models", trainer.url(), *unknowns]
        edge = stack.enter_context(_child(scratch / "edge node.log", arguments, scratch / "cache"))
        client = stack.enter_context(httpx.Client(base_url=edge.url(), timeout=60, trust_env=False))

        stdout.print(f"Console    {trainer.url()}\nEdge node  {edge.url()}/predict\n")
        stdout.print(
            f"{counted(classes, 'class')} in {counted(len(batches), 'batch')}. "
            "The trainer learns each batch, then deletes it.\n"
        )
        heading = _ROW.format("Version", "Classes", "Images", "Accuracy", "Forgetting", "Edge node")
        stdout.print(heading, style="bold")
        for number, batch in enumerate(batches, 1):
            with stderr.status(f"Learning batch {number} of {len(batches)}"):
                status = _teach(batch, queue, home, trainer, settings)
                answer = _ask_edge(client, edge, status, batch)
            images = sum(known.images for known in status.classes)
            figures = percent(status.accuracy), percent(status.forgetting)
            row = _ROW.format(status.version, len(status.classes), f"{images:,}", *figures, answer)
            stdout.print(printable(row), soft_wrap=True)

        if status.probe:
            stdout.print(f"\nAccuracy and forgetting are measured on {PROBE_NAMES[status.probe]}.")
        if status.version:
            _meet_something_new(client, edge, trainer, home)
        if strays := [each for group in home.inbox.groups() for each in group.sightings]:
            # The trainer may have recognised them just now.
            with suppress(OnceseenError):
                stdout.print(f"Dismissed   What else it doubted. {_decide(home, strays, None)}")
        status = read_status(home.path)
        left = status.waiting_images + status.kept_images + status.sightings
        stdout.print(f"\nImages left with the trainer: {left}.")
        stdout.print("Next, with one folder per class: onceseen learn FOLDER")


def _teach(
    batch: Sequence[Outgoing],
    queue: FolderStream,
    home: Home,
    trainer: _Child,
    settings: TrainerSettings,
) -> Status:
    send_batches(queue, [batch], settings)
    trainer.wait_for(lambda: not has_work(home))
    return read_status(home.path)


def _decide(home: Home, sightings: list[int], name: str | None) -> str:
    return decide(TrainerSettings(home=home.path), lambda _: sightings, name, waits=False)


def _ask_edge(client: httpx.Client, edge: _Child, status: Status, batch: Sequence[Outgoing]) -> str:
    if not status.version:
        return "no model yet"
    edge.wait_for(lambda: client.get("/v2/health/ready").json().get("version") == status.version)
    photo = next((image for image in batch if image.split == "eval"), batch[0])
    answer = client.post("/predict", content=photo.read()).json()
    if "error" in answer:
        return f"{photo.short_source}: {answer['error']}"
    label = "unknown" if answer["unknown"] else answer["label"]
    return f"v{answer['version']}: {photo.short_source} is {label}"


def _meet_something_new(client: httpx.Client, edge: _Child, trainer: _Child, home: Home) -> None:
    def ask(photo: bytes) -> dict[str, Any]:
        return dict(client.post("/predict", content=photo).json())

    *shown, unseen = _flower_photos()
    noticed = sum(ask(photo)["unknown"] for photo in shown)
    stdout.print(f"\nNow the node is shown {len(shown)} photos of a flower.")
    stdout.print(f"Noticed     It calls {noticed} of them unknown, and sends them to the trainer.")
    deadline = time.monotonic() + _SECONDS_TO_GROUP

    def largest_group() -> list[int]:
        return next((group.sightings for group in home.inbox.groups() if group.number), [])

    with stderr.status("Grouping them"):
        trainer.wait_for(lambda: len(largest_group()) >= noticed or time.monotonic() > deadline)
    if not (group := largest_group()):
        stdout.print("Too few of them were strange to it to make a group.")
        return
    stdout.print(f"Grouped     The inbox has a group of {len(group)} that look alike.")
    started = time.monotonic()
    stdout.print(f"Named       {_decide(home, group, 'Flower')}")
    trainer.wait_for(lambda: not has_work(home) and home.is_published())
    version = read_status(home.path).version
    edge.wait_for(lambda: client.get("/v2/health/ready").json().get("version") == version)
    label = "unknown" if (answer := ask(unseen))["unknown"] else answer["label"]
    seconds = time.monotonic() - started
    stdout.print(
        printable(f"Recognised  {seconds:.0f} s later, v{version}: a new photo is {label}")
    )


def _flower_photos() -> list[bytes]:
    """Views of one photo that scikit-learn ships (danielbuechele on Flickr, CC BY 2.0)."""
    from sklearn.datasets import load_sample_image

    flower, chance, views = Image.fromarray(load_sample_image("flower.jpg")), random.Random(0), []
    for _ in range(_FLOWER_PHOTOS + 1):
        x, y, reach = chance.randint(290, 340), chance.randint(200, 230), chance.randint(130, 170)
        turned = flower.rotate(chance.uniform(0, 360), Image.Resampling.BICUBIC, center=(x, y))
        views.append(as_bytes(turned.crop((x - reach, y - reach, x + reach, y + reach))))
    return views


@contextmanager
def _child(output: Path, arguments: list[str], cache_dir: Path) -> Iterator[_Child]:
    # The user's own stream, home or address must not reach the demo.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
    environment[f"{PREFIX}CACHE_DIR"] = str(cache_dir)
    # Nobody is there to accept an update.
    environment[f"{PREFIX}RELEASE_GATE"] = "false"
    command = [sys.executable, "-m", "onceseen", *arguments, "--port", "0"]
    with (
        output.open("wb") as file,
        subprocess.Popen(command, stdout=file, stderr=file, env=environment) as process,
    ):
        try:
            yield _Child(process, output)
        finally:
            process.terminate()


def _write_digits(folder: Path) -> Path:
    from sklearn.datasets import load_digits

    digits = load_digits()
    for digit, name in enumerate(_DIGITS):
        images = iter(digits.images[digits.target == digit])
        for split, count in _DIGIT_IMAGES.items():
            class_folder = folder / split / str(digit)
            class_folder.mkdir(parents=True)
            for index in range(count):
                ink = (255 - next(images) * 255 / 16).astype("uint8")
                Image.fromarray(ink).save(class_folder / f"{name}-{index}.png")
    return folder
