"""The log on stderr: lines for a person, or one JSON object a line."""

import json
import logging
import sys
import time
from datetime import datetime, timezone

from onceseen_protocol.progress import log, stderr
from onceseen_protocol.text import printable

_STYLES = {logging.WARNING: "yellow", logging.ERROR: "red"}


class _TextLog(logging.Handler):
    """Prints through the console that draws the progress bars, so lines land above them."""

    def __init__(self, stamped: bool) -> None:
        super().__init__()
        self._stamped = stamped

    def emit(self, record: logging.LogRecord) -> None:
        if self._stamped:
            stderr.print(time.strftime("%b %d %H:%M:%S"), style="dim", end=" ")
        stderr.print(printable(record.getMessage()), style=_STYLES.get(record.levelno))


class _JsonLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        when = datetime.fromtimestamp(record.created, timezone.utc)
        line = {
            "time": when.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            line["exception"] = logging.Formatter().formatException(record.exc_info)
        sys.stderr.write(json.dumps(line) + "\n")
        sys.stderr.flush()


def write_log_as(log_format: str | None, long_running: bool = False) -> None:
    """A supervisor stamps the lines that it collects, so only a terminal gets the time."""
    as_json = (log_format or "").strip().lower() == "json"
    log.handlers = [_JsonLog() if as_json else _TextLog(long_running and stderr.is_terminal)]
    log.setLevel(logging.INFO)
    log.propagate = False
    # Its retries would bury the one line that says what went wrong.
    kafka = logging.getLogger("kafka")
    kafka.handlers, kafka.propagate = [logging.NullHandler()], False
    # What libraries say must not break a collector's parser.
    logging.root.handlers = list(log.handlers) if as_json else []
    logging.captureWarnings(as_json)
    sys.excepthook = _log_crash if as_json else sys.__excepthook__


def _log_crash(_kind: object, error: BaseException, _trace: object) -> None:
    log.critical("Onceseen failed. Please report this.", exc_info=error)
