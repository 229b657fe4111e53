"""The report's charts, as SVG whose text stays text."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from onceseen_protocol.text import printable
from onceseen_trainer.report.comparison import Entry
from onceseen_trainer.report.results import Run

NAMED_CLASSES = 30
MOST_CELLS = 100

_NUMBERED_CELLS = 12
_MARKED_TASKS = 25
_NAME_LENGTH = 20
# Okabe and Ito's colours suit colour-blind readers, and the markers suit a grey print.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
_MARKERS = "os^DvP*X<>"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}


@contextmanager
def chart_style() -> Iterator[None]:
    """Charts are drawn inside this, whatever the user's own matplotlibrc says."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def curves(entries: Sequence[Entry], field: str, what: str, unit: str) -> Markup:
    """One line per entry, in a band of one standard deviation over its seeds."""
    legend_rows = len(entries) if (wide := _has_long_label(entries)) else -(-len(entries) // 3)
    figure = Figure(figsize=(4.6, 2.9 + 0.2 * legend_rows))
    axes = figure.subplots()
    for entry, colour, marker in zip(entries, cycle(_COLOURS), cycle(_MARKERS), strict=False):
        by_seed = np.array([getattr(run, field) for run in entry.runs], float)
        # It keeps its colour, so that the others have theirs in every chart.
        if np.isnan(by_seed).all():
            continue
        mean, tasks = by_seed.mean(axis=0), np.arange(by_seed.shape[1]) + 1
        is_alike = np.array([probe == entry.first.probe for probe in entry.first.probes])
        # Figures from another kind of probe must not read as part of the line.
        axes.plot(tasks[~is_alike], mean[~is_alike], marker, color=colour, markersize=4, mfc="none")
        mean = np.where(is_alike, mean, np.nan)
        axes.plot(
            *(
                tasks,
                mean,
                "-" if entry.first.incremental and not entry.first.keeps_images else "--",
            ),
            color=colour,
            marker=marker,
            markersize=4,
            markevery=slice(None, None, -math.ceil(len(tasks) / _MARKED_TASKS)),
            label=_shortened(entry.label, 64),
        )
        if len(by_seed) > 1:
            spread = by_seed.std(axis=0, ddof=1)
            axes.fill_between(
                tasks, mean - spread, np.minimum(mean + spread, 1), color=colour, alpha=0.15, lw=0
            )
    longest = max(len(entry.first.tasks) for entry in entries)
    axes.set(xlabel=f"After {unit}", ylabel=what, xlim=(0.5, longest + 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(lambda ratio, _: f"{round(100 * ratio, 3) + 0:g}%")
    axes.grid(axis="y", color="#e3e6ea")
    figure.legend(loc="outside lower center", ncols=1 if wide else 3, frameon=False)
    return _svg(figure)


def accuracy_matrix(entry: Entry, unit: str) -> Markup:
    tasks = entry.first.tasks
    columns = [str(number) for number, task in enumerate(tasks, 1) if task.new_classes]
    by_seed = np.full((len(entry.runs), len(tasks), len(columns)), np.nan)
    for matrix, run in zip(by_seed, entry.runs, strict=True):
        for row, values in zip(matrix, run.accuracy_matrix, strict=True):
            row[: len(values)] = np.array(values, float)
    mean = by_seed.mean(axis=0)
    figure, axes = _heat_map(mean, 100 * mean, "Accuracy", 1, gamma=1)
    axes.xaxis.set_major_formatter(
        lambda place, _: dict(enumerate(columns, 1)).get(round(place), "")
    )
    axes.set(xlabel=f"Classes of {unit}", ylabel=f"After {unit}")
    return _svg(figure)


def confusion_matrix(run: Run) -> Markup:
    """Classes are in the order of learning. Past MOST_CELLS, neighbours share a cell."""
    per_cell = classes_per_cell(run)
    cell_of = {known.name: index // per_cell for index, known in enumerate(run.classes)}
    cells = math.ceil(len(run.classes) / per_cell)
    counts, totals = np.zeros((cells, cells)), np.zeros((cells, 1))
    for known in run.classes:
        # More than the row's sum, where objects were not found.
        totals[cell_of[known.name]] += known.total
        for answer, images in {**known.mistaken_for, known.name: known.correct}.items():
            if answer in cell_of:
                counts[cell_of[known.name], cell_of[answer]] += images
    shares = counts / np.where(totals, totals, np.nan)
    numbers = np.where(counts, counts, np.nan)
    # The root keeps a few mistakes visible beside the diagonal.
    figure, axes = _heat_map(shares, numbers, "Share of the row", per_cell, gamma=0.5)
    axes.set(xlabel="Answer, by place in the order", ylabel="True class, by place in the order")
    if len(run.classes) <= NAMED_CLASSES:
        axes.set(xlabel="Answer", ylabel="True class")
        names = [_shortened(printable(known.name), _NAME_LENGTH) for known in run.classes]
        places = range(1, cells + 1)
        axes.set_yticks(places, names, fontsize=8)
        axes.set_xticks(places, names, fontsize=8, rotation=90 * (max(map(len, names)) > 2))
    if needs_own_row(run):
        figure.set_size_inches(6.4, 5.6)
    return _svg(figure)


def needs_own_row(run: Run) -> bool:
    """Whether the confusion matrix has too many long names for half the page's width."""
    longest = max(len(known.name) for known in run.classes)
    is_crowded = len(run.classes) > _NUMBERED_CELLS or longest > _NAME_LENGTH // 2
    return is_crowded and 6 < len(run.classes) <= NAMED_CLASSES


def classes_per_cell(run: Run) -> int:
    return math.ceil(len(run.classes) / MOST_CELLS)


def _heat_map(
    shares: NDArray[Any], numbers: NDArray[Any], what: str, per_cell: int, gamma: float
) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.6, 3.9))
    axes = figure.subplots()
    norm, (bottom, right) = PowerNorm(gamma, 0, 1), np.multiply(shares.shape, per_cell) + 0.5
    extent = (0.5, right, bottom, 0.5)
    image = axes.imshow(shares, "Blues", norm, aspect="auto", interpolation="none", extent=extent)
    axes.set_box_aspect(1)
    figure.colorbar(image, label=what, format=PercentFormatter(1, decimals=0), shrink=0.8)
    ticks = 10 if bottom < 100 else 6
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(ticks, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    if len(shares) <= _NUMBERED_CELLS:
        for row, column in np.argwhere(~np.isnan(numbers)):
            axes.text(
                *(column + 1, row + 1, f"{numbers[row, column]:.0f}"),
                color="white" if norm(shares[row, column]) > 0.6 else "black",
                fontsize=9 if len(shares) < 7 else 7,
                ha="center",
                va="center",
                in_layout=False,
            )
    return figure, axes


def _has_long_label(entries: Sequence[Entry]) -> bool:
    return any(len(entry.label) > _NAME_LENGTH for entry in entries)


def _shortened(name: str, length: int) -> str:
    """From the middle, since similar names differ at either end."""
    half = length // 2
    return name if len(name) <= length else f"{name[: half - 1]}…{name[-half:]}"


def _svg(figure: Figure) -> Markup:
    output = io.StringIO()
    figure.savefig(
        output, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    text = output.getvalue()
    return Markup(text[text.index("<svg") :])
