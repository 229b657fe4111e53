"""Embedding photos from the site with a home's encoder and with the one that is to replace it."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from onceseen_protocol.datasets import Choices, DataSet, open_dataset
from onceseen_protocol.datasets.photos import Example
from onceseen_protocol.errors import BadImageError, OnceseenError
from onceseen_protocol.images import decode, fit_within
from onceseen_protocol.models.runtime import Floats, OnnxEncoder
from onceseen_protocol.parallel import map_in_threads
from onceseen_protocol.progress import log, track
from onceseen_protocol.text import counted
from onceseen_trainer.encoders.cache import CachedEncoder
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.commands import Command, CommandImage
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.paired import Paired
from onceseen_trainer.home.state import Setup, Upgrade
from onceseen_trainer.learners.catalogue import KeptSettings, find_method
from onceseen_trainer.learners.contract import Carrying
from onceseen_trainer.learners.settings import ENCODING
from onceseen_trainer.pipeline.settings import TrainerSettings

FEWEST_PHOTOS = 20
# Beside the eval photos. The map solves a square of this side.
MOST_PHOTOS = 3000


def upgrade_command(
    home: Home, settings: TrainerSettings, paths: Sequence[Path]
) -> tuple[Command, CommandImage]:
    setup, state = home.setup(), home.state()
    if not (setup and state.encoder and state.classes):
        raise OnceseenError(f"{home.path} has learned nothing yet.")
    if (task := setup.learning.task) != "classes":
        raise OnceseenError(
            f"A home that finds {task} cannot change its encoder. Teach a new home."
        )
    method = find_method(setup.learning.method)
    if not (method.sums_lessons and isinstance(method.create(setup.learning, {}), Carrying)):
        raise OnceseenError(
            f"A home of the method {setup.learning.method} cannot change its encoder. "
            "Teach a new home."
        )
    if not {"encoder", "preset"} & settings.model_fields_set:
        raise OnceseenError("Say what to move to, with --preset or --encoder.")
    learning = settings.model_dump(mode="json", include={*ENCODING}) | {"adapt": False}
    kept = KeptSettings.model_validate(setup.learning.model_dump() | learning)
    method.check(wanted := settings.model_copy(update=dict(kept)))
    with ExitStack() as stack:
        sets = [_opened(path, stack) for path in paths]
        _check_enough(sum(len(data.examples) for data in sets))
        start = method.start(wanted, list)
        assert start
        assert start.encoder
        if (new := start.encoder).encoder.identity == state.encoder.identity:
            raise OnceseenError(f"The home has that encoder already: {state.encoder.name}.")
        paired = _embedded(home, setup, new, sets, settings)
    patch = {"learning": learning, "preprocessing": {"width": new.width, "height": new.height}}
    move = Upgrade(setup=patch, encoder=new.encoder, after_version=state.version)
    # The trainer may not be able to read this user's cache.
    for variant in new.encoder.variants:
        home.blobs.copy_from(Blobs(new.folder), variant.file)
    return Command(action="upgrade", upgrade=move), CommandImage(b"", "", paired.to_bytes())


def _opened(path: Path, stack: ExitStack) -> DataSet:
    """A data set with boxes gives what is in them, as it does to `learn`."""
    with suppress(OnceseenError):
        data = stack.enter_context(open_dataset(path))
        if any(example.box is not None for example in data.examples):
            return data
    return stack.enter_context(open_dataset(path, Choices(label="any")))


def _check_enough(photos: int) -> None:
    if photos < FEWEST_PHOTOS:
        raise OnceseenError(
            f"An upgrade needs at least {FEWEST_PHOTOS} different photos that are not eval photos, "
            f"and has {photos}. Ten or more of each class are best. They need no labels."
        )


def _embedded(
    home: Home, setup: Setup, new: CachedEncoder, sets: list[DataSet], settings: TrainerSettings
) -> Paired:
    old = home.state().encoder
    assert old
    resized = setup.preprocessing.model_copy(update={"width": new.width, "height": new.height})
    ways = [
        (OnnxEncoder(home.blobs.verified_path(old.cpu_file), 1), setup.preprocessing),
        (OnnxEncoder(new.folder / new.encoder.cpu_file.sha256, 1), resized),
    ]

    def as_sent(photo: tuple[DataSet, Example]) -> bytes:
        data, example = photo
        return fit_within(data.read(example), settings.max_record_bytes)

    def digest_of(photo: tuple[DataSet, Example]) -> bytes:
        try:
            return hashlib.sha256(as_sent(photo)).digest()
        except BadImageError as error:
            log.warning("Skipped %s: %s", photo[0].source(photo[1]), error)
            return b""

    def embed(digest: bytes) -> list[Floats]:
        file = as_sent(photos[digest])
        return [encoder.embed(decode(file, how)) for encoder, how in ways]

    given = [(data, example) for data in sets for example in data.examples]
    digests = track(map_in_threads(digest_of, given, settings.threads), "Reading", len(given))
    photos = {digest: photo for digest, photo in zip(digests, given, strict=True) if digest}
    eval = set(home.images.of_split("eval"))
    # The order of their hashes is a random one.
    _check_enough(len(others := sorted(photos.keys() - eval)))
    if missing := len(eval - photos.keys()):
        log.warning(
            "%s of the home's are not among these, and will stop measuring it. To keep them, "
            "name their folder too, or send them again afterwards.",
            counted(missing, "eval photo"),
        )
    chosen = [*others[:MOST_PHOTOS], *sorted(eval & photos.keys())]
    pairs = track(map_in_threads(embed, chosen, settings.threads), "Embedding", len(chosen))
    old_rows, new_rows = map(np.stack, zip(*pairs, strict=True))
    return Paired(chosen, old_rows, new_rows, old.identity)
