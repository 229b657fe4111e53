"""One line of the doctor's report."""

import re
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    result: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None

    @classmethod
    def of_error(cls, message: str, otherwise: str = "See docs/reference/runbook.md.") -> "Finding":
        """Our messages give the cause, and then the remedy if there is one."""
        cause, *remedy = re.split(r"(?<=\.) (?![^(]*\))", message.rstrip(".") + ".", maxsplit=1)
        return cls("fail", cause, remedy[0] if remedy else otherwise)
