"""Grouping runs for comparison, and wording their figures for the page and the terminal."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean, stdev

from rich.filesize import decimal

from onceseen_protocol.models.manifest import PROBE_NAMES
from onceseen_protocol.text import counted, percent, printable
from onceseen_trainer.report.results import Experiment, Run


@dataclass(frozen=True)
class Entry:
    """One method with one set of settings, over its seeds."""

    label: str
    runs: list[Run]

    @property
    def first(self) -> Run:
        return self.runs[0]

    def figures(self) -> dict[str, str]:
        seconds = fmean(task.seconds for run in self.runs for task in run.tasks)
        kept = max(task.bytes_kept for run in self.runs for task in run.tasks)
        return {
            "Final accuracy": self._spread(lambda run: run.final_accuracy),
            "Average accuracy": self._spread(lambda run: run.average_incremental_accuracy),
            "Forgetting": self._spread(lambda run: run.forgetting),
            "Backward transfer": self._spread(lambda run: run.backward_transfer),
            "Old classes": self._spread(lambda run: run.old_accuracy[-1]),
            "New classes": self._spread(lambda run: run.new_accuracy[-1]),
            "First task retained": self._spread(lambda run: run.first_task_retention),
            "Time per task": f"{seconds:,.1f} s",
            "Kept": decimal(kept),
        }

    def _spread(self, figure: Callable[[Run], float | None]) -> str:
        values = [value for run in self.runs if (value := figure(run)) is not None]
        mean = percent(fmean(values) if values else None)
        return f"{mean} ±{100 * stdev(values):.1f}" if len(values) > 1 else mean


@dataclass(frozen=True)
class Comparison:
    experiment: Experiment
    entries: list[Entry]

    @property
    def title(self) -> str:
        run = self.entries[0].first
        tasks = counted(len(run.tasks), "batch" if self.experiment.is_stream else "task")
        return f"{self.experiment.source}: {counted(len(run.classes), 'class')} in {tasks}"

    def description(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        run, experiment = self.entries[0].first, self.experiment
        learned = counted(sum(task.images for task in run.tasks), "image")
        scored = sum(known.total for known in run.classes)
        if not experiment.is_stream:
            lines = [f"{_protocol(experiment)} Learned {learned}, and tested on {scored:,}."]
        elif run.probe:
            lines = [f"Learned {learned}, and measured on {scored:,} {PROBE_NAMES[run.probe]}."]
        else:
            lines = [f"Learned {learned}."]
        probes = {entry.first.probe for entry in self.entries}
        if probes & {"held_out", "mixed"}:
            lines.append("Held-out images flatter. For true figures, send some with --split eval.")
        if None in probes:
            lines.append("A dash is a figure that takes eval images, which the stream lacks.")
        return lines + experiment.notes + self._seeds() + self._references()

    def _seeds(self) -> list[str]:
        seeds = {e.label: ", ".join(str(run.seed) for run in e.runs) for e in self.entries}
        several = any(len(entry.runs) > 1 for entry in self.entries)
        shown = next(iter(seeds.values()))
        if len(set(seeds.values())) > 1:
            shown = "; ".join(f"{text} for {label}" for label, text in seeds.items())
        if several:
            return [f"Mean ± standard deviation over seeds {shown}."]
        return [] if self.experiment.is_stream else [f"Seed {shown}."]

    def _references(self) -> list[str]:
        if all(entry.first.incremental for entry in self.entries):
            return []
        return ["* Not incremental: it keeps all its training data, and is trained on it at once."]


def compare(runs: Iterable[Run]) -> list[Comparison]:
    grouped: dict[str, dict[tuple[str, str], list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        experiment, method, settings, _ = run.key
        grouped[experiment][method, settings].append(run)
    return [_comparison(list(groups.values())) for groups in grouped.values()]


def _comparison(groups: Sequence[list[Run]]) -> Comparison:
    settings = [runs[0].settings for runs in groups]
    names = dict.fromkeys(name for each in settings for name in each)
    differing = [n for n in names if any(each.get(n) != settings[0].get(n) for each in settings)]
    if "encoder" in differing:
        differing = [name for name in differing if name not in ("encoder_identity", "precision")]
    entries = []
    for runs in groups:
        run = runs[0]
        details = ", ".join(
            f"{name} {run.settings[name]!s:.40}" for name in differing if run.settings.get(name)
        )
        label = run.method + ("" if run.incremental else "*") + (f" ({details})" if details else "")
        entries.append(Entry(printable(label), runs))
    return Comparison(groups[0][0].experiment, entries)


def _protocol(experiment: Experiment) -> str:
    sizes = [(size, len(list(same))) for size, same in groupby(experiment.task_sizes or [])]
    parts = [f"{counted(tasks, 'task')} of {counted(size, 'class')}" for size, tasks in sizes]
    order = experiment.order if isinstance(experiment.order, str) else "a listed"
    caps = [
        counted(cap, f"{kind} image")
        for kind, cap in [
            ("training", experiment.images_per_class),
            ("test", experiment.test_images_per_class),
        ]
        if cap
    ]
    capped = f", with at most {' and '.join(caps)} per class" if caps else ""
    return f"{', then '.join(parts)}, in {order} order{capped}."
