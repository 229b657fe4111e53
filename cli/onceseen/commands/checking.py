"""The commands that only look: at a home, at the methods and at the machine."""

import json
from dataclasses import asdict
from typing import Annotated

from rich.text import Text
from typer import Exit, Option

from onceseen import options
from onceseen.api.operating import status_of
from onceseen.commands.app import app, examples
from onceseen.output.method_list import print_methods
from onceseen.output.tables import print_status
from onceseen.output.terminal import say, stdout
from onceseen.settings import HOME, with_settings
from onceseen_protocol.text import counted, printable
from onceseen_trainer.pipeline.settings import TrainerSettings

_STYLES = {"ok": "green", "warn": "yellow", "fail": "bold red"}


@app.command(epilog=examples("status", "status --home shop-7 --json"))
@with_settings(*HOME)
def status(settings: TrainerSettings, as_json: options.Json = False) -> None:
    """Show what a home has learned, and how much it has forgotten."""
    found = status_of(settings)
    if as_json:
        print(json.dumps(found.model_dump(mode="json")))
    else:
        print_status(found)


@app.command(epilog=examples("methods"))
def methods() -> None:
    """List the methods of learning, and what each keeps and costs."""
    print_methods()


@app.command(
    epilog=examples(
        "doctor --config /etc/onceseen/trainer.toml",
        "doctor --from kafka://broker:9092/images",
        "doctor --models http://trainer:8001",
    )
)
@with_settings("models", "home", "device")
def doctor(
    settings: TrainerSettings,
    stream: Annotated[
        str | None, Option("--from", metavar="STREAM", help="The stream to check.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Check this machine and its connections.

    Each check that fails comes with a fix.
    """
    from onceseen.checks import examine

    found = []
    for check, finding in examine(settings):
        found.append({"check": check, **asdict(finding)})
        if not as_json:
            # Unwrapped, so that a command in a fix can be copied.
            result = Text(f"{finding.result:<6}", _STYLES[finding.result])
            stdout.print(result + Text(printable(f"{check:<12}{finding.detail}")), soft_wrap=True)
            if finding.fix:
                say(f"{'':<18}Fix: {finding.fix}")
    failures, warnings = (
        sum(each["result"] == kind for each in found) for kind in ("fail", "warn")
    )
    if as_json:
        print(json.dumps({"schema_version": 1, "ok": not failures, "checks": found}))
    else:
        stdout.print(f"\n{counted(failures, 'failure')}, {counted(warnings, 'warning')}.")
    if failures:
        raise Exit(1)
