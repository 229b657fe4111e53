"""The manual's pages, and the examples on them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def page(name):
    (path,) = ROOT.glob(f"docs/**/{name}.md")
    return path.read_text()


def example(name, language, number=0):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.S)[number]
