"""The commands for a chain of sites."""

from typing import Annotated

from typer import Argument, Option

import onceseen
from onceseen.api.operating import operations_for, status_of
from onceseen.commands.app import app, examples
from onceseen.commands.changing import exit_if_held
from onceseen.output.tables import print_outcome
from onceseen.output.terminal import say
from onceseen.settings import HOME, with_settings
from onceseen_protocol.settings import MAX_COUNT
from onceseen_trainer.pipeline.settings import TrainerSettings


@app.command(
    epilog=examples(
        "combine shop-1 shop-2 --home chain",
        "combine https://a:8001 https://b:8001/models/fruit --home chain",
    )
)
@with_settings(*HOME)
def combine(
    settings: TrainerSettings,
    sources: Annotated[
        list[str],
        Argument(
            metavar="HOME...",
            help="The homes to combine. Each is a folder or the address of a trainer.",
        ),
    ],
) -> None:
    """Make one model from what several homes have learned.

    Run it again whenever they have learned more.
    """
    before = operations_for(settings).held(settings)
    say(operations_for(settings).combine(settings, sources))
    print_outcome(status := status_of(settings))
    exit_if_held(status, before)


@app.command(epilog=examples("promote", "promote 7", "promote --prometheus http://prometheus:9090"))
@with_settings(*HOME)
def promote(
    settings: TrainerSettings,
    version: Annotated[
        int | None,
        Argument(
            metavar="VERSION",
            min=1,
            max=MAX_COUNT,
            help="The version to promote. By default it is the newest.",
        ),
    ] = None,
    prometheus: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="Ask this Prometheus server for the version's live accuracy, and do not promote "
            "it if that has fallen.",
        ),
    ] = None,
) -> None:
    """Give a version to the nodes with '--pin-version stable'."""
    onceseen.promote(version, prometheus=prometheus, config=settings)
