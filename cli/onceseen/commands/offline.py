"""The commands that measure, and leave a live system as it is."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import onceseen
from onceseen import options
from onceseen.commands.app import app, examples
from onceseen.output.terminal import say
from onceseen.settings import LEARNING, with_settings
from onceseen_protocol.text import counted
from onceseen_trainer.pipeline.settings import TrainerSettings

if TYPE_CHECKING:
    from onceseen_trainer.report.results import Run

Out = Annotated[
    Path, Option(metavar="DIR", help="The folder in which to write results.json and report.html.")
]


@app.command(epilog=examples("evaluate new-photos/", "evaluate photos/ --models URL --json"))
@with_settings("models", "home")
def evaluate(
    settings: TrainerSettings,
    folder: options.Data,
    label: options.Label = None,
    split: Annotated[
        str | None,
        Option(
            metavar="train|eval",
            help="Which photos to score, if DATA has both training and eval photos.",
            show_default="eval",
        ),
    ] = None,
    layout: options.Layout = None,
    class_level: options.ClassLevel = None,
    label_column: options.LabelColumn = None,
    as_json: options.Json = False,
) -> None:
    """Score the newest model on labelled photos, and learn nothing."""
    from onceseen.output.scores import print_evaluation

    reading: dict[str, Any] = {
        "layout": layout,
        "class_level": class_level,
        "label_column": label_column,
    }
    found = onceseen.evaluate(folder, label=label, split=split, config=settings, **reading)
    if as_json:
        print(json.dumps(found.model_dump(mode="json")))
    else:
        print_evaluation(found)


@app.command(
    epilog=examples(
        "record --from kafka://localhost:9092/images --to march/",
        "record --from kafka://localhost:9092/images --to day/ --start 2026-03-01",
    )
)
@with_settings()
def record(
    settings: TrainerSettings,
    to: Annotated[
        str,
        Option(
            metavar="FOLDER",
            help="A new folder for the recording, or an earlier recording to continue.",
        ),
    ],
    stream: Annotated[
        str | None,
        Option(
            "--from",
            metavar="STREAM",
            help="The stream to copy: kafka://host:port/topic, or a folder.",
        ),
    ] = None,
    start: Annotated[
        str | None,
        Option(
            metavar="OFFSET|TIME",
            help="Start at this offset, or at a time such as 2026-03-01T14:30.",
            show_default="the oldest record",
        ),
    ] = None,
    end: Annotated[
        str | None,
        Option(metavar="OFFSET|TIME", help="Stop before this offset or time.", show_default="now"),
    ] = None,
    follow: Annotated[bool, Option("--follow", help="Go on recording until stopped.")] = False,
) -> None:
    """Copy a stream to a folder, so that it can be replayed.

    The recording holds the photos themselves.
    """
    done = onceseen.record(None, to, start=start, end=end, follow=follow, config=settings)
    holds = f"{done.total:,}, images included" if done.total else "none: the range is empty"
    say(f"Recorded {counted(done.added, 'record')}. {to} holds {holds}.")


@app.command(
    epilog=examples(
        "replay photos/ --out results/",
        "replay march/ --method prototype,nearest-mean --out results/",
        "replay cifar100 --base 50 --tasks 10 --seed 1,2,3 --out results/",
    )
)
@with_settings("model", *LEARNING)
def replay(
    settings: TrainerSettings,
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE",
            help="What to learn from: a recording, kafka://host:port/topic, labelled photos, a "
            "folder of IDX files, an .npz file, or the name of a torchvision data set.",
        ),
    ],
    out: Out,
    methods: Annotated[
        list[str] | None,
        Option(
            "--method",
            metavar="NAME,...",
            help="The methods to compare.",
            show_default="prototype,nearest-mean,linear",
        ),
    ] = None,
    tasks: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Divide the classes among N lessons, which the report calls tasks.",
            show_default="up to 10",
        ),
    ] = None,
    base: Annotated[
        int | None,
        Option(
            metavar="N", min=0, help="Learn N classes in a first lesson, before those of --tasks."
        ),
    ] = None,
    seeds: Annotated[
        list[str] | None,
        Option(
            "--seed",
            metavar="S,...",
            help="Run each method once for each of these seeds.",
            show_default="1993",
        ),
    ] = None,
    order: Annotated[
        str | None,
        Option(
            "--order",
            metavar="ORDER",
            help="The order of the classes: shuffled, natural, their names with commas between, "
            "or a file that lists them.",
            show_default="shuffled",
        ),
    ] = None,
    images_per_class: Annotated[
        int | None, Option(metavar="N", min=1, help="Learn at most N photos of each class.")
    ] = None,
    test_images_per_class: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Measure on at most N eval photos of each class."),
    ] = None,
    layout: options.Layout = None,
    class_level: options.ClassLevel = None,
    label_column: options.LabelColumn = None,
) -> None:
    """Compare methods offline, on a recorded stream or a data set."""
    runs = onceseen.replay(
        source,
        out,
        method=methods,
        seed=seeds,
        tasks=tasks,
        base=base,
        order=order,
        images_per_class=images_per_class,
        test_images_per_class=test_images_per_class,
        layout=layout,
        class_level=class_level,
        label_column=label_column,
        config=settings,
    )
    _show(runs, out)


@app.command(epilog=examples("report small/ base/ --out both/"))
def report(
    results: Annotated[
        list[Path], Argument(metavar="DIR...", help="The folders that earlier replays wrote.")
    ],
    out: Out,
) -> None:
    """Join earlier replays into one report."""
    _show(onceseen.report(results, out), out)


def _show(runs: "list[Run]", out: Path) -> None:
    from onceseen.output.scores import print_comparisons

    print_comparisons(runs)
    say(f"Open {out / 'report.html'} for the charts. The figures are in {out / 'results.json'}.")
