"""Running the command in this process, where a process for each run would take too long."""

from typer.testing import CliRunner

from onceseen.commands import app
from onceseen_protocol.errors import OnceseenError


def call(line, home=None):
    """Gives what it printed, or its error."""
    done = CliRunner().invoke(app, [*line.split(), *(["--home", str(home)] if home else [])])
    if isinstance(done.exception, OnceseenError):
        return f"Error: {done.exception}"
    if not isinstance(done.exception, SystemExit | None):
        raise done.exception
    return done.output
