"""The pages that have generated tables."""

from pathlib import Path

from docs.generate import commands, metrics, routes, settings
from docs.generate.markdown import filled, table_names

_REFERENCE = Path(__file__).parents[1] / "reference"
PAGES = {
    _REFERENCE / "commands.md": commands.tables,
    _REFERENCE / "settings.md": settings.tables,
    _REFERENCE / "metrics.md": metrics.tables,
    _REFERENCE / "routes.md": routes.tables,
}


def generated(page: Path) -> str:
    """The page as it should be."""
    text, tables = page.read_text(encoding="utf-8"), PAGES[page]()
    if (marked := sorted(table_names(text))) != sorted(tables):
        raise ValueError(f"{page.name} must mark the tables {sorted(tables)}, and has {marked}.")
    return filled(text, tables.__getitem__)
