"""Gathering the sites that `combine` is given, and making a command of them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.models.manifest import Encoder
from onceseen_protocol.text import a_few, counted, printable
from onceseen_protocol.trainer_client import TrainerClient, is_trainer, root_and_model
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.commands import Command, CommandImage, Giver
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.site import Site, dump_images, read_site, write_site
from onceseen_trainer.home.state import Setup, State
from onceseen_trainer.learners.scores import KnownClass
from onceseen_trainer.pipeline.commands import submit
from onceseen_trainer.pipeline.settings import TrainerSettings

if TYPE_CHECKING:
    from onceseen_trainer.pipeline.combining import Combined


def exports_of(
    sources: Sequence[str], folder: Path, settings: TrainerSettings, with_encoder: bool
) -> dict[str, Path]:
    """By a short name for each. Only the first has the encoder, if that is wanted."""
    places = {}
    for source in sources:
        path = Path(source).expanduser()
        places[source.rstrip("/") if is_trainer(source) else str(path.resolve())] = source
    names, exports = [_short_name(place) for place in places], {}
    for number, (place, name) in enumerate(zip(places, names, strict=True)):
        path, wants_encoder = folder / f"{number}.zip", with_encoder and not number
        if is_trainer(place):
            _download(place, path, settings, wants_encoder)
        elif Path(place).is_file():
            path = Path(place)
        else:
            with Home(Path(places[place]).expanduser()) as home:
                write_site(home, path, wants_encoder)
        is_unclear = names.count(name) > 1 and not is_trainer(place)
        name = f"{Path(place).parent.name}/{name}" if is_unclear else name
        exports[printable(f"{name} ({number + 1})" if name in exports else name)] = path
    return exports


def _short_name(place: str) -> str:
    if not is_trainer(place):
        return Path(place).name.removesuffix(".zip")
    return root_and_model(place)[1] or urlsplit(place).netloc.rpartition("@")[2]


def _download(address: str, path: Path, settings: TrainerSettings, with_encoder: bool) -> None:
    with closing(TrainerClient(address, settings.model_copy(update={"model": None}))) as client:
        path.write_bytes(
            client.ask("GET", "lessons/export", params={"encoder": with_encoder}).content
        )


def submit_combination(
    home: Home, exports: Mapping[str, Path], scratch: Path, giver: Giver
) -> int | None:
    """Gives the command's number, or None if the home has all that the sites have."""
    # The base install can gather, for a trainer elsewhere, and lacks what adding up needs.
    from onceseen_trainer.pipeline.combining import combined

    files, is_new = Blobs(scratch / "files"), not home.setup()
    sites = {
        name: read_site(path, name, files, is_new and not number)
        for number, (name, path) in enumerate(exports.items())
    }
    _check_alike(home, sites)
    if is_new:
        _start(home, next(iter(sites.values())), files)
    result, state = combined(home, sites, files), home.state()
    combination = result.combination
    if result.images == home.images.in_order() and {*map(_facts, combination.classes)} == {
        *map(_facts, state.classes)
    }:
        return None
    said = " ".join([f"Combining {a_few(list(sites))}.", *_cautions(home, result)])
    with home.transaction():
        for file in (*combination.base.files(), *(each.file for each in combination.lessons)):
            home.blobs.move_from(files, file)
        # This one takes the place of any that is held back, or that failed.
        for batch in home.batches.all():
            if (batch.is_held or batch.failure) and batch.command and batch.command.combination:
                submit(home, Command(action="discard", number=batch.id), giver=giver)
        command = Command(action="combine", combination=combination)
        images = [CommandImage(b"", "", dump_images(result.images))]
        return submit(home, command, images, said, giver)


def _cautions(home: Home, result: "Combined") -> Iterator[str]:
    staying, lessons = {row.lesson for row in result.images.values()}, home.lessons.all(())
    here = {each.site for each in lessons if each.id in staying} | {*result.combination.sites}
    if left_out := sorted({each.site for each in lessons if each.site} - here):
        yield f"That leaves out {a_few(left_out)}. To keep a site, name it each time."
    if result.twice:
        yield (
            f"{counted(result.twice, 'photo')} will count twice, since two sites learned them "
            "among different others."
        )
    if result.disputed:
        yield f"The sites differ on the label of {counted(result.disputed, 'photo')}."


def _facts(known: KnownClass) -> object:
    return known.name, frozenset(known.aliases), frozenset(known.metadata.items())


def _start(home: Home, first: Site, files: Blobs) -> None:
    with home.transaction():
        for variant in first.encoder.variants:
            home.blobs.move_from(files, variant.file)
        home.set_up(first.setup)
        home.commit(State(encoder=first.encoder), None, None, {})


def _check_alike(home: Home, sites: Mapping[str, Site]) -> None:
    kinds = {name: _kind(site.setup, site.encoder) for name, site in sites.items()}
    if setup := home.setup():
        kinds = {str(home.path): _kind(setup, home.state().encoder)} | kinds
    (first, wanted), *others = kinds.items()
    for name, kind in others:
        for what in (what for what in wanted if wanted[what] != kind[what]):
            raise OnceseenError(
                f"These cannot be combined: {first} has the {what} {wanted[what]}, and {name} has "
                f"{kind[what]}."
            )


def _kind(setup: Setup, encoder: Encoder | None) -> dict[str, object]:
    """All that gives a lesson's statistics their meaning, in the order in which to mention it."""
    learning, how = setup.learning, setup.preprocessing
    return {
        "task": learning.task,
        "method": learning.method,
        "encoder": encoder and f"{encoder.name} ({encoder.identity[:8]})",
        "good label": learning.good,
        **{f"setting {name}": value for name, value in how},
    }
