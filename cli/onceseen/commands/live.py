"""The commands that teach and serve."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import onceseen
from onceseen import options
from onceseen.api.arguments import reading
from onceseen.api.operating import operations_for, status_of
from onceseen.api.sending import send_dataset
from onceseen.commands.app import app, examples
from onceseen.commands.changing import exit_if_held
from onceseen.output.datasets import print_dataset
from onceseen.output.logs import write_log_as
from onceseen.output.tables import print_history, print_outcome
from onceseen.output.terminal import say, stdout
from onceseen.settings import HOME, LEARNING, with_settings
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.extras import require_trainer
from onceseen_protocol.text import counted
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.service.status import Status, read_status


@app.command(epilog=examples("demo", "demo photos/", "demo --task flaws"))
def demo(
    folder: Annotated[
        Path | None,
        Argument(metavar="FOLDER", help="Your own photos, with one folder for each class."),
    ] = None,
    task: Annotated[str, Option(metavar="classes|objects|flaws", help="What to show.")] = "classes",
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Where the demo of objects or flaws writes its picture.",
            show_default="onceseen-demo-TASK.jpg",
        ),
    ] = None,
    stay: Annotated[
        bool | None,
        Option(help="Keep the console open until Ctrl-C.", show_default="in a terminal"),
    ] = None,
) -> None:
    """See Onceseen learn from real photos, on this machine."""
    require_trainer()
    from onceseen.demo import run_demo

    run_demo(folder, task.lower(), out, stay)


@app.command(
    epilog=examples(
        "learn photos/",
        "learn export.zip --dry-run",
        "learn photos/ --classes-per-batch 9",
        "learn new/ --label Kiwi",
        "learn sorted-again/ --correct",
        "learn coco-export/ --task objects",
        "learn parts/ --task flaws --good OK",
    )
)
@with_settings(*HOME, "method", *LEARNING)
def learn(
    settings: TrainerSettings,
    folder: options.Data,
    classes_per_batch: options.ClassesPerBatch = None,
    label: options.Label = None,
    split: options.Split = None,
    layout: options.Layout = None,
    class_level: options.ClassLevel = None,
    label_column: options.LabelColumn = None,
    correct: options.Correct = False,
    dry_run: options.DryRun = False,
) -> None:
    """Learn labelled photos and publish the model.

    If a trainer is running on the home, this hands it the photos and waits until they are learned.
    """
    kept, given_as = (
        operations_for(settings).learning_of(settings),
        (layout, class_level, label_column),
    )
    with reading(folder, label, split, *given_as, kept.task, kept.good) as data:
        if dry_run:
            return print_dataset(data)
        before = operations_for(settings).held(settings)
        operations_for(settings).learn(settings, data, classes_per_batch, correct)
    return _report(status_of(settings), before)


@app.command(
    epilog=examples(
        "send photos/ --to kafka://localhost:9092/images --classes-per-batch 9",
        "send new/ --label Kiwi --to onceseen-home/stream",
    )
)
@with_settings("model", "task", "good")
def send(
    settings: TrainerSettings,
    folder: options.Data,
    stream: Annotated[
        str | None,
        Option(
            "--to",
            metavar="STREAM",
            help="The stream to send to: kafka://host:port/topic, a folder, or the address of a "
            "trainer.",
        ),
    ] = None,
    classes_per_batch: options.ClassesPerBatch = None,
    label: options.Label = None,
    split: options.Split = None,
    layout: options.Layout = None,
    class_level: options.ClassLevel = None,
    label_column: options.LabelColumn = None,
    correct: options.Correct = False,
    dry_run: options.DryRun = False,
) -> None:
    """Send labelled photos to a stream.

    Each lesson ends with a seal, which tells the trainer that the lesson is complete.
    """
    given_as = layout, class_level, label_column
    with reading(folder, label, split, *given_as, settings.task, settings.good) as data:
        if dry_run:
            return print_dataset(data)
        report = send_dataset(data, classes_per_batch, correct, settings)
    return stdout.print(
        f"Sent {counted(report.images, 'image')} of {counted(len(report.classes), 'class')} "
        f"in {counted(len(report.batches), 'batch')}"
        + (f"; shrank {report.shrunk:,} to fit a record" if report.shrunk else "")
        + (f"; skipped {len(report.skipped):,}." if report.skipped else ".")
    )


@app.command(
    epilog=examples(
        "train --from kafka://localhost:9092/images",
        "train --from inbox/ --once",
        "train --homes shops/ --from kafka://localhost:9092/images",
    )
)
@with_settings(
    "home",
    "homes",
    "publish_to",
    "unknowns",
    "host",
    "allow_anonymous",
    "method",
    "log_format",
    *LEARNING,
)
def train(
    settings: TrainerSettings,
    stream: Annotated[
        str | None,
        Option(
            "--from",
            metavar="STREAM",
            help="The stream to learn from: kafka://host:port/topic, or a folder. The trainer "
            "always reads HOME/stream too.",
        ),
    ] = None,
    once: Annotated[bool, Option("--once", help="Learn what the stream holds, then exit.")] = False,
    metrics_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="With --once, write the metrics to this file at the end."),
    ] = None,
    port: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The port for the console, the API, the store and the metrics.",
            show_default="8001",
        ),
    ] = None,
) -> None:
    """Run the trainer, which learns each lesson on a stream."""
    write_log_as(settings.log_format, long_running=not once)
    if metrics_file and not once:
        raise OnceseenError("--metrics-file needs --once. A running trainer answers /metrics.")
    if once and settings.homes:
        onceseen.train(once=True, config=settings)
        statuses = {
            p.parent.name: read_status(p.parent) for p in sorted(settings.homes.glob("*/home.db"))
        }
        for name, status in statuses.items():
            say(f"{name}:")
            print_outcome(status)
        for status in statuses.values():
            exit_if_held(status, set())
    elif once:
        _report(onceseen.train(once=True, config=settings), set())
    else:
        with suppress(KeyboardInterrupt):
            onceseen.train(config=settings)


@app.command(
    epilog=examples(
        "serve",
        "serve --models http://trainer:8001 --pin-version stable",
        "serve --models fruit=STORE bakery=STORE",
    )
)
@with_settings(
    "home", "model", "unknowns", "feedback", "host", "allow_anonymous", "device", "log_format"
)
def serve(
    settings: TrainerSettings,
    more_models: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,
    models: Annotated[
        list[str] | None,
        Option(
            metavar="STORE|NAME=STORE...",
            help="The store to follow: a folder, an http(s):// address or an s3:// address. To "
            "serve several models, give each as NAME=STORE.",
            show_default="HOME/models",
        ),
    ] = None,
    port: Annotated[
        int | None,
        Option(metavar="N", help="The port for predictions and metrics.", show_default="8000"),
    ] = None,
    pin_version: Annotated[
        str | None,
        Option(
            metavar="N|stable",
            help="Serve only version N. With 'stable', serve the version that was promoted last.",
            show_default="the newest",
        ),
    ] = None,
) -> None:
    """Run a node, which answers POST /predict with the newest model."""
    write_log_as(settings.log_format, long_running=True)
    with suppress(KeyboardInterrupt):
        onceseen.serve(config=settings)


def _report(status: Status, held_before: set[int]) -> None:
    print_history(status)
    exit_if_held(status, held_before)
