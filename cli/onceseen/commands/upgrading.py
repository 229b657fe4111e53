"""The command that moves a home to another encoder."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from onceseen.api.operating import operations_for, status_of
from onceseen.commands.app import app, examples
from onceseen.commands.changing import exit_if_held
from onceseen.output.tables import print_comparison, print_outcome
from onceseen.settings import HOME, with_settings
from onceseen_trainer.learners.settings import ENCODING
from onceseen_trainer.pipeline.settings import TrainerSettings


@app.command(
    epilog=examples("upgrade site/ --preset best", "upgrade site/ eval/ --preset standard")
)
@with_settings(*HOME, *ENCODING)
def upgrade(
    settings: TrainerSettings,
    paths: Annotated[
        list[Path],
        Argument(
            metavar="PHOTOS...",
            help="Folders or archives of photos from the site, which need no labels, and of the "
            "home's eval photos.",
        ),
    ],
) -> None:
    """Move a home to another encoder.

    This does not need the photos that taught the home.
    """
    before = operations_for(settings).held(settings)
    if comparison := operations_for(settings).upgrade(settings, paths).comparison:
        print_comparison(comparison)
    print_outcome(status := status_of(settings))
    exit_if_held(status, before)
