"""A generated table stands between the comments `<!-- table: NAME -->` and `<!-- end -->`."""

import re
from collections.abc import Callable, Iterable, Sequence

_MARKED = re.compile(r"(<!-- table: (\w+) -->).*?(<!-- end -->)", re.S)


def filled(page: str, text_of: Callable[[str], str]) -> str:
    return _MARKED.sub(lambda found: "\n".join([found[1], text_of(found[2]), found[3]]), page)


def table_names(page: str) -> list[str]:
    return [found[2] for found in _MARKED.finditer(page)]


def table(heading: Sequence[str], *rows: Sequence[str]) -> str:
    return "\n".join([_row(heading), "|---" * len(heading) + "|", *map(_row, rows)])


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def as_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
