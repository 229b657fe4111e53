"""How the demos tell what they do."""

import logging
from contextlib import AbstractContextManager

from rich.text import Text

from onceseen.demo.photos import Photo
from onceseen.output.terminal import say, stdout
from onceseen_protocol.progress import log, stderr
from onceseen_protocol.text import printable
from onceseen_trainer.learners.catalogue import method_for
from onceseen_trainer.pipeline.settings import TrainerSettings

_MARGIN = 9


def prepare_encoder(settings: TrainerSettings) -> None:
    """The log says if it must be downloaded and exported, and from then on only warns."""
    method_for(settings).start(settings, list)
    log.setLevel(logging.WARNING)


def tell(step: str, first: str, *others: str) -> None:
    stdout.print(Text.assemble((step.ljust(_MARGIN), "bold"), printable(first)), soft_wrap=True)
    for line in others:
        say(" " * _MARGIN + line)


def print_credits(*photos: Photo) -> None:
    packages = " and ".join(sorted({photo.package for photo in photos}))
    credited = (f"{photo.name.lower()} ({photo.credit})" for photo in photos)
    stdout.print(f"Photos from {packages}: {', '.join(credited)}.", style="dim")


def working(what: str) -> AbstractContextManager[object]:
    """A spinner, which shows only on a terminal."""
    return stderr.status(what)
