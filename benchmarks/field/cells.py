"""Runs as the cells of a table."""

from collections.abc import Iterator, Sequence
from statistics import fmean, stdev

from onceseen_trainer.report.results import Run

Rows = Iterator[Sequence[str]]


def best_first(runs: Sequence[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: -(run.average_incremental_accuracy or 0))


def average(runs: Sequence[Run]) -> str:
    return percent([run.average_incremental_accuracy for run in runs])


def accuracies(runs: Sequence[Run]) -> tuple[str, str]:
    return average(runs), percent([run.final_accuracy for run in runs])


def percent(ratios: Sequence[float | None]) -> str:
    if not (values := [100 * ratio for ratio in ratios if ratio is not None]):
        return "not run"
    return f"{fmean(values):.1f}" + (f" ±{stdev(values):.1f}" if len(values) > 1 else "")


def seconds(runs: Sequence[Run]) -> str:
    """A task that was not timed must not count as one that took no time."""
    times = [task.learning_seconds for run in runs for task in run.tasks]
    return "not timed" if None in times else f"{sum(times) / len(runs):.0f} s"
