"""report.html: one file, with no script and nothing to fetch."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from rich.filesize import decimal

from onceseen_protocol.files import write_atomically
from onceseen_protocol.text import counted, natural_key, percent, printable
from onceseen_trainer.evaluation.measures import ClassResult
from onceseen_trainer.report import charts
from onceseen_trainer.report.comparison import compare
from onceseen_trainer.report.results import PAGE, RESULTS, Run, write_results

_CLASSES_LISTED = 10


def write_report(out: Path, runs: Sequence[Run]) -> None:
    comparisons = compare(runs)
    write_results(out / RESULTS, runs, [e.summary() for each in comparisons for e in each.entries])
    pages = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    pages.filters.update(counted=counted, percent=percent, printable=printable, filesize=decimal)
    with charts.chart_style():
        page = pages.get_template(f"{PAGE}.jinja").render(
            comparisons=comparisons,
            charts=charts,
            most_forgotten=_most_forgotten,
            weakest=_weakest,
        )
    write_atomically(out / PAGE, [page.encode()])


def _most_forgotten(run: Run) -> list[ClassResult]:
    dropped = [known for known in run.classes if (known.forgetting or 0) > 0]
    dropped.sort(key=lambda known: (-(known.forgetting or 0), natural_key(known.name)))
    return dropped[:_CLASSES_LISTED]


def _weakest(run: Run) -> list[ClassResult]:
    """A class that was never learned well has little to forget, and needs attention too."""
    listed = {known.name for known in _most_forgotten(run)}
    others = [known for known in run.classes if _is_imperfect(known) and known.name not in listed]
    others.sort(key=lambda known: (known.accuracy or 0, natural_key(known.name)))
    return others[: _CLASSES_LISTED // 2]


def _is_imperfect(known: ClassResult) -> bool:
    return known.accuracy is not None and known.accuracy < 1
