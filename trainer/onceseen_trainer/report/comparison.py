"""Grouping runs for comparison, and wording their figures for the page and the terminal."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean, stdev

from rich.filesize import decimal

from onceseen_protocol.models.manifest import PROBE_NAMES
from onceseen_protocol.text import a_few, counted, percent, printable
from onceseen_trainer.learners.settings import ADAPTER
from onceseen_trainer.report.results import Experiment, Run, Summary

_RATIOS = {
    "final_accuracy": "Final accuracy",
    "average_incremental_accuracy": "Average accuracy",
    "forgetting": "Forgetting",
    "backward_transfer": "Backward transfer",
    "old_accuracy": "Old classes",
    "new_accuracy": "New classes",
    "first_task_retention": "First task retained",
}
_OPEN_WORLD = {
    "auroc": "AUROC",
    "unknowns_caught": "Unknowns caught",
    "false_rejects": "False rejects",
    "calibration_error": "Calibration error",
    "group_purity": "Group purity",
    "group_coverage": "Grouped",
    "groups_per_class": "Groups per class",
}


@dataclass(frozen=True)
class Entry:
    """One method with one set of settings, over its seeds."""

    label: str
    runs: list[Run]

    @property
    def first(self) -> Run:
        return self.runs[0]

    def summary(self) -> Summary:
        by_seed = [_headline(run) for run in self.runs]
        values = {
            name: [v for each in by_seed if (v := each[name]) is not None] for name in by_seed[0]
        }
        return Summary(
            source=self.first.experiment.source,
            label=self.label,
            seeds=[run.seed for run in self.runs],
            mean={name: fmean(found) if found else None for name, found in values.items()},
            spread={
                name: stdev(found) if len(found) > 1 else None for name, found in values.items()
            },
        )

    def figures(self) -> dict[str, str]:
        summary, figures = self.summary(), {}
        for name, heading in _RATIOS.items():
            spread = summary.spread[name]
            figures[heading] = percent(summary.mean[name])
            figures[heading] += "" if spread is None else f" ±{100 * spread:.1f}"
        spread = summary.spread["seconds_per_task"]
        figures["Time per task"] = f"{summary.mean['seconds_per_task']:,.1f} s"
        figures["Time per task"] += "" if spread is None else f" ±{spread:.1f}"
        return figures | {"Kept": decimal(round(summary.mean["bytes_kept"] or 0))}

    def open_world(self) -> dict[str, str]:
        """Empty where nothing was measured."""
        means, figures = self.summary().mean, {}
        for name, heading in _OPEN_WORLD.items():
            is_plain = name in ("auroc", "groups_per_class") and means[name] is not None
            figures[heading] = f"{means[name]:.2f}" if is_plain else percent(means[name])
        budget = {"Budget": percent(self.first.reject_budget)}
        return budget | figures if any(means[name] is not None for name in _OPEN_WORLD) else {}


def _over_tasks(run: Run, figure: str) -> float | None:
    values = [v for task in run.tasks if (v := getattr(task.open_world, figure)) is not None]
    return fmean(values) if values else None


def _headline(run: Run) -> dict[str, float | None]:
    last = {"old_accuracy": run.old_accuracy[-1], "new_accuracy": run.new_accuracy[-1]}
    return (
        {name: getattr(run, name) for name in _RATIOS}
        | last
        | {name: _over_tasks(run, name) for name in _OPEN_WORLD}
        | {
            "seconds_per_task": fmean(task.seconds for task in run.tasks),
            "bytes_kept": max(task.bytes_kept for task in run.tasks),
        }
    )


@dataclass(frozen=True)
class Comparison:
    experiment: Experiment
    entries: list[Entry]

    @property
    def title(self) -> str:
        run = self.entries[0].first
        tasks = counted(len(run.tasks), "batch" if self.experiment.is_stream else "task")
        return f"{self.experiment.source}: {counted(len(run.classes), 'class')} in {tasks}"

    @property
    def in_the_open_world(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.open_world()]

    def description(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        run, experiment = self.entries[0].first, self.experiment
        learned = counted(sum(task.images for task in run.tasks), "image")
        if experiment.is_stream:
            lines = [f"Learned {learned}.", *self._how_measured()]
        else:
            scored = sum(known.total for known in run.classes)
            lines = [f"{_protocol(experiment)} Learned {learned}, and tested on {scored:,}."]
            if scored and (unscored := _unscored(run)):
                lines.append(f"The figures leave out {a_few(unscored)}, for want of test images.")
        lines += self._of_objects()
        notes = dict.fromkeys(note for e in self.entries for each in e.runs for note in each.notes)
        return lines + experiment.notes + list(notes) + self._seeds() + self._references()

    def _how_measured(self) -> list[str]:
        """Only some methods can be measured on held-out images, so a stream's rows may differ."""
        labels = defaultdict(list)
        for entry in self.entries:
            labels[_measured_on(entry.first)].append(entry.label)
        lines = [f"{', '.join(names)}: {text}" for text, names in labels.items()]
        if len(labels) > 1:
            lines.insert(0, "Careful: these rows were not measured on the same images.")
        if {"held_out", "mixed"} & {probe for e in self.entries for probe in e.first.probes}:
            lines.append("Held-out images flatter. For true figures, send some with --split eval.")
        return lines

    def _of_objects(self) -> list[str]:
        run = self.entries[0].first
        if run.settings.get("task") == "objects" and run.probe and run.map50 is None:
            return ["Finding is not measured, and any accuracy is of naming alone."]
        return []

    def _seeds(self) -> list[str]:
        seeds = {e.label: ", ".join(str(run.seed) for run in e.runs) for e in self.entries}
        several = any(len(entry.runs) > 1 for entry in self.entries)
        shown = next(iter(seeds.values()))
        if len(set(seeds.values())) > 1:
            shown = "; ".join(f"{text} for {label}" for label, text in seeds.items())
        if several and all(
            run.accuracy == e.first.accuracy for e in self.entries for run in e.runs
        ):
            return [f"Seeds {shown} changed nothing, so the spread says nothing."]
        if several:
            return [f"Mean ± standard deviation over seeds {shown}."]
        return [] if self.experiment.is_stream else [f"Seed {shown}."]

    def _references(self) -> list[str]:
        runs, lines = [entry.first for entry in self.entries], []
        methods: dict[str, dict[str, None]] = defaultdict(dict)
        for run in runs:
            methods[_network(run)][run.method] = None
        if len(methods) > 1:
            lines += [f"{', '.join(names)}: on {network}." for network, names in methods.items()]
        if not all(run.incremental for run in runs):
            lines.append("* Not incremental: it is trained on all the data so far at once.")
        if any(run.keeps_images for run in runs):
            lines.append("† Keeps training images or their features, so it is only a reference.")
        return lines


def compare(runs: Iterable[Run]) -> list[Comparison]:
    grouped: dict[str, dict[tuple[str, str], list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        experiment, method, settings, _ = run.key
        grouped[experiment][method, settings].append(run)
    return [_comparison(list(groups.values())) for groups in grouped.values()]


def _comparison(groups: Sequence[list[Run]]) -> Comparison:
    firsts = [runs[0] for runs in groups]
    entries = [Entry(printable(_label(runs[0], firsts)), runs) for runs in groups]
    return Comparison(firsts[0].experiment, entries)


def _label(run: Run, rows: Sequence[Run]) -> str:
    """With the settings that tell it from other rows of its method."""
    others = [row.settings for row in rows if row.method == run.method]
    differing = {
        name: value
        for name, value in run.settings.items()
        if value is not None and any(each.get(name) != value for each in others)
    }
    if "encoder" in differing:
        differing = {
            k: v for k, v in differing.items() if k not in ("encoder_identity", "precision")
        }
    details = ", ".join(f"{name} {value!s:.40}" for name, value in differing.items())
    marks = ("" if run.incremental else "*") + ("†" if run.keeps_images else "")
    return run.method + marks + (f" ({details})" if details else "")


def _network(run: Run) -> str:
    if "backbone" not in run.settings:
        return f"{run.settings.get('encoder')}, pretrained and frozen"
    if run.settings["backbone"] == ADAPTER:
        return f"{run.settings.get('encoder')}, pretrained and frozen, with an adapter"
    origin = "pretrained weights" if run.settings.get("pretrained") else "scratch"
    return f"{run.settings['backbone']}, trained from {origin}"


def _unscored(run: Run) -> list[str]:
    return [known.name for known in run.classes if not known.total]


def _measured_on(run: Run) -> str:
    if run.probe is None:
        return "not measured, for want of eval images."
    text = f"measured on {sum(known.total for known in run.classes):,} {PROBE_NAMES[run.probe]}"
    if unscored := _unscored(run):
        text += f", which leave out {a_few(unscored)}"
    if (alike := run.probes.count(run.probe)) < len(run.probes):
        text += (
            f". That holds for {alike:,} of the {len(run.probes):,} batches, and only they count "
            "towards the average; a class's history starts again when it gets eval images"
        )
    return f"{text}."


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
