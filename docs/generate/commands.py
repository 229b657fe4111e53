"""The commands and their flags, from the texts of `--help`."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from typer.main import get_command

from docs.generate.markdown import as_code, table
from onceseen.commands import app

# A flag that is the same in this many commands is explained only once.
_TO_BE_SHARED = 3
# What help writes plainly and a page sets as code: 'a command', --a-flag, an://address, a /route.
_CODE = re.compile(r"(?<!\w)'([^']+)'|(--[\w-]+|[\w()]+://[\w:/]*|(?:POST |(?<= ))/\w+)")

Row = tuple[str, str, str]


def tables() -> dict[str, str]:
    commands = dict(_commands(get_command(app)))
    uses = Counter(row for each in commands.values() for row in _rows(each, "option"))
    shared = sorted(row for row in uses if uses[row] >= _TO_BE_SHARED)
    overview = (
        (f"[`{name}`](#{name.replace(' ', '-')})", _prose(command.help.partition("\n\n")[0]))
        for name, command in commands.items()
    )
    return {
        "commands": table(("Command", "What it does"), *overview),
        "shared": table(("Flag", "Default", "Meaning"), *shared),
        "each": "\n\n".join(_section(name, each, shared) for name, each in commands.items()) + "\n",
    }


def _commands(group: Any, before: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{before}{name} ")
        else:
            yield before + name, command


def _section(name: str, command: Any, shared: list[Row]) -> str:
    flags = _rows(command, "option")
    own = _rows(command, "argument") + [row for row in flags if row not in shared]
    others = as_code(row[0].strip("`").split()[0] for row in flags if row in shared)
    examples = [line.strip() for line in command.epilog.partition("Examples:\n")[2].splitlines()]
    parts = [
        f"### {name}",
        _prose(command.help),
        "\n".join(["```sh", *examples, "```"]),
        own and table(("Argument or flag", "Default", "Meaning"), *own),
        others and f"It takes these [shared flags](#shared-flags): {others}.",
    ]
    return "\n\n".join(part for part in parts if part)


def _rows(command: Any, kind: str) -> list[Row]:
    given = (each for each in command.params if each.param_type_name == kind and not each.hidden)
    return [(_usage(each), _default(each), _prose(each.help)) for each in given]


def _usage(given: Any) -> str:
    if given.param_type_name == "argument":
        return f"`{given.metavar}`"
    value = "" if given.is_flag else f" {given.metavar or given.name.upper()}"
    return as_code(flag + value for flag in given.opts)


def _default(given: Any) -> str:
    if given.required:
        return "required"
    # Most flags are None until given, and state the default of their setting.
    default = given.show_default if isinstance(given.show_default, str) else given.default
    if default is None or default is False:
        return ""
    return str(default) if " " in str(default) else f"`{default}`"


def _prose(text: str) -> str:
    return _CODE.sub(lambda found: f"`{found[1] or found[2]}`", " ".join(text.split()))
