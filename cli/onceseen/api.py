"""The Python API. An argument left as None falls back to ONCESEEN_* and the config file."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from onceseen.extras import require_trainer
from onceseen_edge.follower import Follower, NoModelError
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images import ImageSource, as_bytes
from onceseen_protocol.models.runtime import Prediction
from onceseen_protocol.records import parse_split
from onceseen_protocol.sending.folders import find_photos
from onceseen_protocol.sending.sender import Outgoing, SendReport, in_batches, send_batches
from onceseen_protocol.settings import Settings, load_settings
from onceseen_protocol.streams import open_writer
from onceseen_protocol.streams.interface import Writer
from onceseen_protocol.text import clean_name
from onceseen_trainer.status import Status, read_status

Location = str | Path


def send(
    folder: Location,
    to: Location | None = None,
    *,
    classes_per_batch: int | None = None,
    label: str | None = None,
    split: str | None = None,
    config: Location | None = None,
) -> SendReport:
    """Sends a folder of photos to a stream, in sealed batches."""
    settings = load_settings(config, stream=_text(to))
    photos, skipped = find_photos(Path(folder), label, parse_split(split) if split else None)
    batches = in_batches(photos, classes_per_batch)
    with closing(_writer(settings)) as writer:
        return send_batches(writer, batches, settings, skipped)


def send_images(
    images: Iterable[tuple[ImageSource, str]],
    to: Location | None = None,
    *,
    split: str = "train",
    config: Location | None = None,
) -> SendReport:
    """Sends (image, label) pairs as one batch. An image is bytes, a path or a Pillow image."""
    settings = load_settings(config, stream=_text(to))
    batch = [
        Outgoing(
            image,
            clean_name(label),
            parse_split(split),
            str(image) if isinstance(image, Location) else f"image {index}",
        )
        for index, (image, label) in enumerate(images)
    ]
    if not batch:
        raise OnceseenError("There are no images to send.")
    with closing(_writer(settings)) as writer:
        return send_batches(writer, [batch], settings)


def learn(
    folder: Location,
    home: Location | None = None,
    *,
    classes_per_batch: int | None = None,
    label: str | None = None,
    split: str | None = None,
    method: str | None = None,
    encoder: Location | None = None,
    preset: str | None = None,
    adapt: bool | None = None,
    backbone: Location | None = None,
    epochs: int | None = None,
    device: str | None = None,
    config: Location | None = None,
) -> Status:
    """Learns a folder of photos and publishes the model, with or without a running trainer."""
    settings = load_settings(
        config,
        home=home,
        method=method,
        encoder=_text(encoder),
        preset=preset,
        adapt=adapt,
        backbone=_text(backbone),
        epochs=epochs,
        device=device,
    )
    require_trainer()
    photos, skipped = find_photos(Path(folder), label, parse_split(split) if split else None)
    from onceseen_trainer import errands

    errands.learn(settings, in_batches(photos, classes_per_batch), skipped)
    return read_status(settings.home)


def status(home: Location | None = None, *, config: Location | None = None) -> Status:
    """A home's classes, accuracy and forgetting."""
    return read_status(load_settings(config, home=home).home)


class Predictor:
    """Classifies images in this process, as an edge node does. Threads may share one."""

    def __init__(
        self,
        models: Location | None = None,
        *,
        threads: int | None = None,
        config: Location | None = None,
    ) -> None:
        settings = load_settings(config, models=_text(models), threads=threads)
        self._follower = loaded_follower(settings)

    def predict(self, image: ImageSource) -> Prediction:
        """An image is bytes, a path or a Pillow image."""
        assert self._follower.model
        return self._follower.model.predict(as_bytes(image))

    def refresh(self) -> bool:
        """Swaps in the store's newest version, and says whether there was one."""
        return self._follower.refresh()


def loaded_follower(settings: Settings) -> Follower:
    follower = Follower(settings, keep_copy=False)
    with advising_to_learn():
        follower.refresh()
    return follower


@contextmanager
def advising_to_learn() -> Iterator[None]:
    try:
        yield
    except NoModelError as error:
        raise OnceseenError(
            f"{error} Run 'onceseen learn FOLDER' first, or name a store with --models."
        ) from None


def _writer(settings: Settings) -> Writer:
    if not settings.stream:
        raise OnceseenError("Name a stream with --to: kafka://host:port/topic, or a folder.")
    return open_writer(settings.stream, settings)


def _text(location: Location | None) -> str | None:
    return None if location is None else str(location)
