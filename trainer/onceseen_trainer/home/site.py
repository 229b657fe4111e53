"""All that a home has learned, as one zip file for `combine`. It holds no image and no key."""

import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from onceseen_protocol.errors import DamagedFileError, OnceseenError
from onceseen_protocol.files import FileRef, verified, write_atomically
from onceseen_protocol.models.manifest import Encoder
from onceseen_protocol.records import Split
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.images import Learned
from onceseen_trainer.home.lessons import Origin
from onceseen_trainer.home.state import Base, Lesson, Setup
from onceseen_trainer.learners.catalogue import find_method
from onceseen_trainer.learners.scores import KnownClass

SCHEMA_VERSION = 1
_INDEX = "site.json"
_MOST_INDEX_BYTES = 1_000_000_000
_TRIES = 3

Images = dict[bytes, Learned]
_IMAGES = TypeAdapter(dict[str, tuple[str, Split, int]])


class _Versioned(BaseModel):
    schema_version: int = SCHEMA_VERSION


class Site(_Versioned):
    setup: Setup
    encoder: Encoder
    base: Base
    lessons: tuple[Lesson, ...]
    classes: list[KnownClass]
    origins: dict[int, Origin]
    # By hash, in hexadecimal: the label, the split and the lesson.
    images: dict[str, tuple[str, Split, int]]

    def learned(self) -> Images:
        return _as_images(self.images)

    def files(self, with_encoder: bool) -> set[FileRef]:
        encoder = (each.file for each in self.encoder.variants if with_encoder)
        return {*encoder, *self.base.files(), *(lesson.file for lesson in self.lessons)}


def dump_images(images: Images) -> bytes:
    return _IMAGES.dump_json({digest.hex(): (*row,) for digest, row in images.items()})


def load_images(data: bytes) -> Images:
    return _as_images(_IMAGES.validate_json(data))


def _as_images(rows: dict[str, tuple[str, Split, int]]) -> Images:
    return {bytes.fromhex(digest): Learned(*row) for digest, row in rows.items()}


def site_of(home: Home) -> Site:
    with home.transaction(write=False):
        setup, state = home.setup(), home.state()
        if not (setup and state.encoder and state.classes):
            raise OnceseenError(f"{home.path} has learned nothing yet.")
        if not find_method(method := setup.learning.method).sums_lessons:
            raise OnceseenError(
                f"{home.path} has the method {method}, whose lessons cannot be added up."
            )
        images = home.images.in_order()
        return Site(
            setup=setup.model_copy(update={"policy": _of_the_model(setup)}),
            encoder=state.encoder,
            base=state.base or state.total,
            lessons=state.lessons,
            classes=state.classes,
            origins=home.lessons.origins(),
            images={digest.hex(): (*row,) for digest, row in images.items()},
        )


def _of_the_model(setup: Setup) -> dict[str, object]:
    """Where a site publishes, and how it prunes, are its own affair."""
    return {name: setup.policy[name] for name in {"reject_budget"} & setup.policy.keys()}


def write_site(home: Home, path: Path, with_encoder: bool) -> None:
    """It takes no lock, so a running trainer may delete a file meanwhile."""
    for tries_left in reversed(range(_TRIES)):
        try:
            with zipfile.ZipFile(path, "w") as archive:
                site = site_of(home)
                archive.writestr(_INDEX, site.model_dump_json(), zipfile.ZIP_DEFLATED)
                for file in site.files(with_encoder):
                    with archive.open(file.sha256, "w", force_zip64=True) as member:
                        member.writelines(home.blobs.chunks(file))
            return
        except DamagedFileError:
            if not tries_left:
                raise


def read_site(path: Path, name: str, into: Blobs, with_encoder: bool) -> Site:
    try:
        with zipfile.ZipFile(path) as archive:
            with archive.open(_INDEX) as member:
                index = member.read(_MOST_INDEX_BYTES)
            if _Versioned.model_validate_json(index).schema_version > SCHEMA_VERSION:
                raise OnceseenError(f"{name} has a newer format. Upgrade Onceseen.")
            (site := Site.model_validate_json(index)).learned()
            for file in site.files(with_encoder):
                chunks = verified(_chunks(archive, file), file, name)
                write_atomically(into.folder / file.sha256, chunks)
            return site
    except (zipfile.BadZipFile, KeyError, ValueError, DamagedFileError):
        raise OnceseenError(f"{name} is neither a home nor a whole export of one.") from None


def _chunks(archive: zipfile.ZipFile, file: FileRef) -> Iterator[bytes]:
    with archive.open(file.sha256) as member:
        yield from iter(partial(member.read, 1 << 20), b"")
