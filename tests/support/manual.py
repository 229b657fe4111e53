"""The manual's pages, and the examples on them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def page(name):
    (path,) = (path for path in PAGES if path.stem == name)
    return path.read_text()


def example(name, language, number=0):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.S)[number]
