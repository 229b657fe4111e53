"""Reading settings from flags, ONCESEEN_* variables and a TOML file, in that order."""

import difflib
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TypeVar

import tomli
from pydantic import ValidationError

from onceseen_protocol.errors import OnceseenError, first_problem
from onceseen_protocol.progress import log
from onceseen_protocol.settings import Settings

PREFIX = "ONCESEEN_"
Kind = TypeVar("Kind", bound=Settings)

# What Kubernetes, and Docker's links, set for a service called onceseen or onceseen-anything.
_SERVICE_LINK = re.compile(
    rf"{PREFIX}(\w+_)?(PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)(_[A-Z_]+)?="
    r"|SERVICE_(HOST|PORT(_\w+)?)=|NAME=/|ENV_\w+=)"
)
# Between double quotes, the \t of C:\temp is a tab.
_MANGLED_PATH = re.compile(r"([A-Za-z]:|[.~\\]).*[\b\t\n\f\r\x1b]")
_QUOTE_PATHS = r"Put a Windows path in single quotes, as in home = 'C:\onceseen'."


def read_settings(kind: type[Kind], config: str | Path | None, flags: Mapping[str, object]) -> Kind:
    """A flag that is None counts as not given, and so does an empty variable. It logs nothing, so
    it can tell how to log."""
    variables = _variables()
    config_variable = variables.pop(f"{PREFIX}CONFIG", None)
    config = config or config_variable

    given: dict[str, tuple[object, str]] = {}
    for key, value in _read_toml(Path(config).expanduser()).items() if config else ():
        given[key.replace("-", "_")] = value, f"'{key}' in {config}"
        if isinstance(value, str) and _MANGLED_PATH.match(value) and "password" not in key:
            raise OnceseenError(f"'{key}' in {config} has a control character. {_QUOTE_PATHS}")
    for key, value in variables.items():
        if _setting(key) in kind.model_fields:
            given[_setting(key)] = value, key
    for key, value in flags.items():
        if value is not None:
            given[key] = value, f"--{key.replace('_', '-')}"

    for name, (value, origin) in given.items():
        if name not in kind.model_fields:
            raise OnceseenError(f"Unknown setting {origin}. {_advice(kind, name, value, origin)}")
    try:
        return kind.model_validate({name: value for name, (value, _) in given.items()})
    except ValidationError as error:
        origin = given[str(error.errors()[0]["loc"][0])][1]
        problem = first_problem(error).partition(": ")[2]
        raise OnceseenError(f"Bad value for {origin}: {problem}.") from None


def warn_of_unknown_variables(kind: type[Settings]) -> None:
    for key in _variables():
        if _setting(key) not in (*kind.model_fields, "config"):
            _warn_of_unknown(kind, key)


def _variables() -> dict[str, str]:
    return {
        key: value.strip()
        for key, value in os.environ.items()
        if key.startswith(PREFIX) and value.strip() and not _SERVICE_LINK.match(f"{key}={value}")
    }


def _setting(variable: str) -> str:
    return variable.removeprefix(PREFIX).lower()


@cache
def _warn_of_unknown(kind: type[Settings], variable: str) -> None:
    """Not an error, since other programs set variables too. Its value may be a secret."""
    advice = _advice(kind, _setting(variable), None, variable)
    log.warning("Ignoring %s, which is not a setting. %s", variable, advice)


def _read_toml(path: Path) -> Mapping[str, object]:
    try:
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise OnceseenError(f"Cannot read the settings file {path}: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise OnceseenError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomli.TOMLDecodeError as error:
        line = error.doc.split("\n")[error.lineno - 1]
        if "overwrite a value" in error.msg:
            name = line.partition("=")[0].strip()
            raise OnceseenError(
                f"{path} sets '{name}' twice. Delete line {error.lineno}, or the earlier one."
            ) from error
        advice = _QUOTE_PATHS if "\\" in line else 'Write each line as name = "text" or name = 12.'
        raise OnceseenError(f"{path} is not valid TOML: {error}. {advice}") from error


def _advice(kind: type[Settings], name: str, value: object, origin: str) -> str:
    if isinstance(value, dict):
        return "Write settings at the top level of the file, without [sections]."
    for match in difflib.get_close_matches(name.lower(), kind.model_fields, n=1):
        return f"Did you mean {PREFIX + match.upper() if origin.startswith(PREFIX) else match}?"
    return "docs/reference/settings.md lists them all."
