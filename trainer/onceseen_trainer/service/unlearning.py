"""Finding which of some photos a home has learned, so that they can be taken out."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from onceseen_protocol.datasets import Choices, DataSet, open_dataset
from onceseen_protocol.datasets.photos import Example
from onceseen_protocol.errors import BadImageError, OnceseenError
from onceseen_protocol.images import fit_within
from onceseen_protocol.parallel import map_in_threads
from onceseen_protocol.progress import log, track
from onceseen_trainer.home.commands import CommandImage
from onceseen_trainer.home.home import Home
from onceseen_trainer.pipeline.edits.lessons import why_fixed
from onceseen_trainer.pipeline.readers import reader_for
from onceseen_trainer.pipeline.settings import TrainerSettings

# They wait in memory, and then in the home's database.
MOST_PHOTOS = 2000


@dataclass
class Found:
    images: dict[bytes, CommandImage] = field(default_factory=dict)
    photos: int = 0
    # Those that only an earlier version holds, and those that none does.
    earlier: int = 0
    unknown: list[str] = field(default_factory=list)


def find_learned(home: Home, paths: Sequence[Path], settings: TrainerSettings) -> Found:
    found = Found()
    for path in paths:
        with open_dataset(path, Choices(label="any")) as data:
            unknown = _look(home, data, settings, found)
            is_all_unknown = len(unknown) == len(data.examples)
        # A data set with boxes taught what is in them, and not the whole photos.
        if is_all_unknown:
            with suppress(OnceseenError), open_dataset(path) as data:
                if len(others := _look(home, data, settings, found)) < len(data.examples):
                    unknown = others
        found.unknown += unknown
        if found.photos > MOST_PHOTOS:
            raise OnceseenError(
                f"Unlearn at most {MOST_PHOTOS:,} photos at a time, or undo their lesson."
            )
    return found


def _look(home: Home, data: DataSet, settings: TrainerSettings, found: Found) -> list[str]:
    """Gives the names of those that it does not find."""
    setup, unknown = home.setup(), []
    assert setup
    reader = reader_for(setup.learning)

    def as_sent(example: Example) -> dict[bytes, bytes]:
        """A large file is shrunk by `learn` and `send`, and by no other producer."""
        try:
            original, shrinks = data.read(example), not setup.learning.pixel_range
            files = original, fit_within(original, settings.max_record_bytes, shrinks)
        except BadImageError as error:
            log.warning("Skipped %s: %s", data.source(example), error)
            return {}
        return {hashlib.sha256(file).digest()[: reader.hash_bytes]: file for file in files}

    each: Iterator[dict[bytes, bytes]] = map_in_threads(as_sent, data.examples, settings.threads)
    for example, files in zip(
        data.examples, track(each, "Looking", len(data.examples)), strict=True
    ):
        for *_, batch in (copy for digest in files for copy in home.spool.find(digest)):
            raise OnceseenError(
                f"Nothing was changed: {data.source(example)} still waits in batch {batch}. Try "
                "again once that is learned or discarded. See 'onceseen status'."
            )
        known = {start: hashes for start in files if (hashes := home.images.starting_with(start))}
        found.photos += any(hashes[0] not in found.images for hashes in known.values())
        for start, hashes in known.items():
            row = home.images.find(hashes[0])
            assert row
            if why := why_fixed(home, row):
                raise OnceseenError(f"Nothing was changed. {data.source(example)}: {why}.")
            how, before = setup.preprocessing, None
            how = how.uncropped if home.lessons.is_from_inbox(row.lesson) else how
            for one in reader.to_unlearn(files[start], hashes, how):
                pixels, before = (
                    b"" if one.pixels is before else one.pixels.tobytes(),
                    one.pixels,
                )
                place = one.place.model_dump_json() if one.place else ""
                found.images[one.digest] = CommandImage(one.digest, place, pixels)
        if not known and any(map(home.images.was_learned, files)):
            found.earlier += 1
        elif not known:
            unknown.append(data.source(example))
        if found.photos > MOST_PHOTOS:
            break
    return unknown
