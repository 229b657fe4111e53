"""Running the command in this process, where a process for each run would take too long."""

from functools import cache
from unittest.mock import patch

from typer.main import get_command
from typer.testing import CliRunner

from onceseen.commands import app
from onceseen_protocol.errors import OnceseenError

# Building the commands takes as long as running most of them.
_commands = cache(get_command)


def call(line, home=None):
    """Gives what it printed, or its error."""
    with patch("typer.testing._get_command", _commands):
        done = CliRunner().invoke(app, [*line.split(), *(["--home", str(home)] if home else [])])
    if isinstance(done.exception, OnceseenError):
        return f"Error: {done.exception}"
    if not isinstance(done.exception, SystemExit | None):
        raise done.exception
    return done.output
