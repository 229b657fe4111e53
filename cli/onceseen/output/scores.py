"""The tables that replay, report and evaluate print."""

from collections.abc import Sequence

from onceseen.output.tables import commonest, on_scenes
from onceseen.output.terminal import print_table, say
from onceseen_protocol.text import a_few, counted, natural_key, percent
from onceseen_trainer.evaluation.measures import ClassResult
from onceseen_trainer.evaluation.verdicts import in_words
from onceseen_trainer.report.comparison import compare
from onceseen_trainer.report.results import Run
from onceseen_trainer.service.scoring import Evaluation

# What fits 80 columns. The page has the rest.
_HEADINGS = {
    "Final accuracy": "Final",
    "Average accuracy": "Average",
    "Forgetting": "Forgetting",
    "Time per task": "Per task",
    "Kept": "Kept",
}
_OPEN_WORLD = {
    "AUROC": "AUROC",
    "Unknowns caught": "Caught",
    "False rejects": "False rejects",
    "Calibration error": "Miscalibration",
    "Group purity": "Purity",
    "Grouped": "Grouped",
}


def print_comparisons(runs: Sequence[Run]) -> None:
    for comparison in compare(runs):
        say(comparison.title)
        say("")
        print_table(
            ["Method", *_HEADINGS.values()],
            ([e.label, *map(e.figures().__getitem__, _HEADINGS)] for e in comparison.entries),
        )
        print_table(
            ["Method", *_OPEN_WORLD.values()],
            (
                [entry.label, *map(entry.open_world().__getitem__, _OPEN_WORLD)]
                for entry in comparison.in_the_open_world
            ),
        )
        for run in runs:
            if run.map50 is not None:
                say(f"{run.method}, seed {run.seed}: {on_scenes(run)}.")
        for line in [*comparison.description(), ""]:
            say(line)


def print_evaluation(found: Evaluation) -> None:
    scored = sorted((c for c in found.classes if c.total), key=lambda c: natural_key(c.name))
    (_print_classes if found.map50 is None else _print_objects)(found, scored)
    _print_the_rest(found, "photo" if found.map50 is None else "box")


def _print_objects(found: Evaluation, scored: Sequence[ClassResult]) -> None:
    print_table(
        ["Class", "Boxes", "AP50", "AP", "Count error", "Forgetting", "Mistaken for"],
        (
            [
                *(c.name, c.total, percent(c.ap50), percent(c.ap), f"{c.count_error:.2f}"),
                percent(c.forgetting),
                commonest(c.mistaken_for),
            ]
            for c in scored
        ),
    )
    say(
        f"Version {found.versions[-1]} on {counted(found.images, 'photo')}: {on_scenes(found)}. "
        f"It calls {counted(found.called_unknown, 'known object')} unknown."
    )
    if unboxed := [known.name for known in found.classes if not known.total]:
        say(f"Not in these figures, as no photo has a box of them: {a_few(unboxed)}.")


def _print_classes(found: Evaluation, scored: Sequence[ClassResult]) -> None:
    print_table(
        ["Class", "Photos", "Accuracy", "Forgetting", "Mistaken for"],
        (
            [
                *(c.name, c.total, percent(c.accuracy), percent(c.forgetting)),
                commonest(c.mistaken_for),
            ]
            for c in scored
        ),
    )
    if figures := in_words(found):
        say(f"Version {found.versions[-1]}: {figures}.")
        if not found.flawed_images:
            say("None of the photos is of a flawed part, so missed flaws are not measured.")
        if not found.good_images:
            say("None of the photos is of a good part, so false alarms are not measured.")
        return
    figure = (
        f" of {len(scored):,} of its {counted(len(found.classes), 'class')}: "
        f"accuracy {percent(found.final_accuracy)}, or {percent(found.balanced_accuracy)} with "
        "each class counted equally"
        if scored
        else ": it knows one class, so it has no accuracy"
    )
    say(
        f"Version {found.versions[-1]} on {counted(found.images, 'photo')}{figure}. "
        f"It calls {found.called_unknown:,} of them unknown."
    )


def _print_the_rest(found: Evaluation, thing: str) -> None:
    if found.forgetting is not None:
        figures = {
            "forgetting": found.forgetting,
            "average incremental accuracy": found.average_incremental_accuracy,
            "backward transfer": found.backward_transfer,
            "old classes": found.old_accuracy[-1],
            "new classes": found.new_accuracy[-1],
            "first classes retained": found.first_task_retention,
        }
        listed = ", ".join(f"{k} {percent(v)}" for k, v in figures.items() if v is not None)
        say(f"Over versions {found.versions[0]} to {found.versions[-1]}: {listed}.")
    if found.unlearned:
        say(
            f"Not in these figures, as it has not learned them: "
            f"{a_few([label.name for label in found.unlearned])}. It calls "
            f"{sum(label.called_unknown for label in found.unlearned):,} of their "
            f"{counted(sum(label.images for label in found.unlearned), thing)} unknown."
        )
    if found.unreadable:
        say(f"Skipped {counted(found.unreadable, 'unreadable photo')}.")
