"""Turning records into pixels, and getting past one that kills the decoder."""

import hashlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from onceseen_protocol.errors import BadImageError, BadRecordError
from onceseen_protocol.images import Preprocessing
from onceseen_protocol.parallel import map_in_threads
from onceseen_protocol.records import LabelledImage, Seal, parse_record
from onceseen_protocol.streams.interface import Delivery, damage_of
from onceseen_trainer.encoders.cluster import cluster_at
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.spool import Decoded
from onceseen_trainer.home.state import Setup
from onceseen_trainer.pipeline.failures import KilledTooOftenError, counting_attempts
from onceseen_trainer.pipeline.newest_model import NewestModel
from onceseen_trainer.pipeline.readers import reader_for
from onceseen_trainer.pipeline.readers.photos import PhotoReader
from onceseen_trainer.pipeline.settings import TrainerSettings

# Text is the reason why a record, or one of its boxes, cannot be used.
Content = list[Decoded | str] | Seal


class Decoder:
    """After a death while decoding, it takes records one by one, to find the one to blame."""

    def __init__(self, home: Home, setup: Setup, settings: TrainerSettings) -> None:
        self._home, self._how, self._settings = home, setup.preprocessing, settings
        self._reader, self._newest = reader_for(setup.learning), partial(NewestModel().of, home)
        self._suspects = self._reader.records_at_once if any(self._marks()) else 0

    @property
    def records_at_once(self) -> int:
        return 1 if self._suspects else self._reader.records_at_once

    def open(self, deliveries: Sequence[Delivery]) -> Generator[Content]:
        first, most = deliveries[0], self._settings.max_attempts
        name = f"decoding-{first.partition}-{first.offset}-{len(deliveries)}"
        try:
            with counting_attempts(self._home.path / name, most, "decoding", "send a smaller copy"):
                yield from self._all_decoded(map(self._parsed, deliveries))
        except KilledTooOftenError as error:
            yield [str(error)]
        if self._suspects:
            self._suspects -= 1
            for stale in () if self._suspects else self._marks():
                stale.unlink()

    def _all_decoded(self, images: Iterable[LabelledImage | Content]) -> Iterator[Content]:
        decode, workers = partial(_decoded, self._reader, self._how), self._settings.workers
        here = partial(map_in_threads, decode, threads=self._settings.threads)
        return cluster_at(workers).map(decode, here, images) if workers else here(images)

    def _marks(self) -> Iterator[Path]:
        return self._home.path.glob("decoding-*")

    def _parsed(self, delivery: Delivery) -> LabelledImage | Content:
        """In the caller's thread, which is the one that may read the home."""
        if damage := damage_of(delivery.record):
            return [damage]
        try:
            if isinstance(content := parse_record(delivery.record), Seal):
                return content
            return self._reader.completed(content, self._home.images, self._newest)
        except (BadRecordError, BadImageError) as error:
            return [str(error)]


def _decoded(reader: PhotoReader, how: Preprocessing, image: LabelledImage | Content) -> Content:
    if not isinstance(image, LabelledImage):
        return image
    try:
        digest = hashlib.sha256(image.data).digest()
        return [*reader.examples(image, digest, how), *image.skipped_boxes]
    except BadImageError as error:
        return [str(error)]
