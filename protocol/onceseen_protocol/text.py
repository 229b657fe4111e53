"""Names that users choose, and the wording around them."""

import re
import unicodedata
from collections.abc import Sequence

from onceseen_protocol.errors import BadRecordError

MAX_NAME_LENGTH = 200
_FEW = 5


def clean_name(name: str, what: str = "label") -> str:
    """The form in which class and batch names are compared and stored."""
    cleaned = unicodedata.normalize("NFC", name).strip()
    if not cleaned:
        raise BadRecordError(f"the {what} is empty")
    if len(cleaned) > MAX_NAME_LENGTH:
        raise BadRecordError(f"the {what} is longer than {MAX_NAME_LENGTH} characters")
    if any(unicodedata.category(character) == "Cs" for character in cleaned):
        raise BadRecordError(f"the {what} is not UTF-8 text")
    return cleaned


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts 'class 9' before 'class 10'."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def looks_like_address(location: str) -> bool:
    """A forgotten scheme must not quietly make a folder named 'broker:9092'."""
    return "://" in location or re.match(r"[^/]*:\d+(/|$)", location) is not None


def printable(text: str) -> str:
    """Spells out control characters, so that a name cannot break a line or steer a terminal."""
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
        lambda match: ascii(match[0])[1:-1],
        text,
    )


def counted(number: int, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith(("s", "tch")) else "s"
    return f"{number:,} {noun}{ending}"


def a_few(names: Sequence[str]) -> str:
    more = len(names) - _FEW
    return ", ".join(names[:_FEW]) + (f" and {more:,} more" if more > 0 else "")


def percent(ratio: float | None) -> str:
    # Adding zero turns -0.0 into 0.0.
    return "-" if ratio is None else f"{round(ratio, 3) + 0.0:.1%}"
