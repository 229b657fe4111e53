"""The process around a command: its log, its signals and its exit status."""

import io
import os
import signal
import socket
import sqlite3
import sys
import threading
import time

from onceseen.commands import app
from onceseen.output.logs import write_log_as
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.progress import log, stderr

_SECONDS_TO_STOP = 8


def _stop_on_sigterm() -> None:
    """Python acts on a signal only between calls, and one training step can outlast a supervisor's
    patience. Ending at any moment is safe, so a thread sees to it."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signals, wake_up = socket.socketpair()
    wake_up.setblocking(False)
    signal.set_wakeup_fd(wake_up.detach())

    def watch() -> None:
        while signals.recv(1)[0] != signal.SIGTERM:
            pass
        time.sleep(_SECONDS_TO_STOP)
        os._exit(128 + signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def main() -> None:
    # Until the settings are read, so that a mistake in them is reported in this format too.
    write_log_as(os.environ.get("ONCESEEN_LOG_FORMAT"))
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not stderr.is_terminal:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    _stop_on_sigterm()
    try:
        app(prog_name="onceseen")
    except OnceseenError as error:
        log.error("Error: %s", error)
    except OSError as error:
        log.error(
            "Error: %s%s", error.strerror or error, f": {error.filename}" if error.filename else ""
        )
    except sqlite3.DatabaseError as error:
        log.error("Error: cannot use the home or the stream folder: %s.", error)
    sys.exit(1)
