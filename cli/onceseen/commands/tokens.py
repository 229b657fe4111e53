"""The commands that make and revoke named tokens."""

import json
from typing import Annotated

from typer import Argument, Option, Typer

import onceseen
from onceseen import options
from onceseen.commands.app import app, examples
from onceseen.output.terminal import print_table, say
from onceseen.settings import with_settings
from onceseen_protocol.progress import log
from onceseen_trainer.pipeline.settings import TrainerSettings

tokens = Typer(no_args_is_help=True, epilog=examples("tokens create till-3 --scope teach"))
app.add_typer(tokens, name="tokens", help="Make, list or revoke tokens for the API and the nodes.")

Name = Annotated[str, Argument(metavar="NAME", help="The token's name, which says who uses it.")]


@tokens.command(
    epilog=examples(
        "tokens create anna --scope manage", "tokens create till-3 --scope teach --model shop-7"
    )
)
@with_settings("home", "homes", "trainer")
def create(
    settings: TrainerSettings,
    name: Name,
    scope: Annotated[
        str,
        Option(
            metavar="predict|read|teach|manage",
            help="What the token may do. Each scope also allows all that the ones before it do.",
        ),
    ],
    only: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="NAME",
            help="Limit the token to this model. Repeat the flag for more models.",
        ),
    ] = None,
) -> None:
    """Make a named token and print it.

    Only its hash is kept, so it cannot be shown again.
    """
    is_first = not (settings.trainer or settings.tokens_path.exists())
    print(onceseen.create_token(name, scope, only=only or (), config=settings))
    if is_first:
        log.info("From now on, a server that reads %s asks for a token.", settings.tokens_path)


@tokens.command("list", epilog=examples("tokens list"))
@with_settings("home", "homes", "trainer")
def list_tokens(settings: TrainerSettings, as_json: options.Json = False) -> None:
    """Show each token's name and what it allows."""
    found = onceseen.tokens(config=settings)
    if as_json:
        print(json.dumps([each.model_dump(mode="json") for each in found]))
    elif found:
        rows = (
            [t.name, t.scope, ", ".join(t.models) or "all", f"{t.created_at:%Y-%m-%d}"]
            for t in found
        )
        print_table(["Name", "Scope", "Models", "Made"], rows)
    else:
        say("There are no named tokens. 'onceseen tokens create' makes one.")


@tokens.command(epilog=examples("tokens revoke till-3"))
@with_settings("home", "homes", "trainer")
def revoke(settings: TrainerSettings, name: Name) -> None:
    """Stop a token from working.

    The server does not need a restart.
    """
    onceseen.revoke_token(name, config=settings)
    say(f"Revoked '{name}'.")
