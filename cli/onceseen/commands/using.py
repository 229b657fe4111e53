"""The commands that take the model to photos, to a camera or to another runtime."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import onceseen
from onceseen import options
from onceseen.api.using import export_files, loaded_follower
from onceseen.commands.app import app, examples
from onceseen.output.logs import write_log_as
from onceseen.output.terminal import say
from onceseen.predicting import predict_files
from onceseen.settings import with_settings
from onceseen_protocol.text import counted
from onceseen_trainer.pipeline.settings import TrainerSettings


@app.command(
    epilog=examples("predict photo.jpg", "predict photos/ --models http://trainer:8001 --json")
)
@with_settings("models", "home")
def predict(
    settings: TrainerSettings,
    paths: Annotated[
        list[Path], Argument(metavar="PATH", help="The photos to classify, or folders of them.")
    ],
    as_json: options.Json = False,
    draw: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Also write each photo to this folder, with its answer drawn on it."
        ),
    ] = None,
) -> None:
    """Classify photos with the newest model.

    It runs the same code as a node, and needs no server.
    """
    model = loaded_follower(settings.model_copy(update={"threads": 1})).model
    assert model
    if not predict_files(model, paths, settings.threads, as_json, draw):
        raise Exit(1)


@app.command(
    epilog=examples(
        "watch belt.mp4", "watch 0 --crop 0.25,0,0.75,1", "watch rtsp://user:password@camera/live"
    )
)
@with_settings("models", "home", "model", "unknowns", "feedback", "device", "log_format")
def watch(
    settings: TrainerSettings,
    camera: Annotated[
        str | None,
        Argument(
            metavar="CAMERA", help="A video file, the number of a webcam, or an rtsp:// address."
        ),
    ] = None,
    region: Annotated[
        str | None,
        Option(
            "--crop",
            "--region",
            metavar="L,T,R,B",
            help="Look only at this part of each frame. Give its left, top, right and bottom as "
            "fractions.",
        ),
    ] = None,
    fps: Annotated[
        float | None,
        Option(metavar="N", help="Look at no more than N frames a second.", show_default="5"),
    ] = None,
    votes: Annotated[
        int | None,
        Option(metavar="N", help="Let the latest N frames vote on the answer.", show_default="5"),
    ] = None,
    line: Annotated[
        str | None,
        Option(
            metavar="X,Y,X,Y",
            help="Count the objects that cross this line. Give its two ends as fractions of the "
            "frame.",
        ),
    ] = None,
    events: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="Also publish each event to mqtt://host/topic or kafka://host:port/topic.",
        ),
    ] = None,
    camera_name: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The camera's name in events and metrics.",
            show_default="the host name",
        ),
    ] = None,
    port: Annotated[
        int | None, Option(metavar="N", help="Also answer /metrics and /predict on this port.")
    ] = None,
) -> None:
    """Classify video, and print JSON whenever the answer changes."""
    write_log_as(settings.log_format, long_running=True)
    with suppress(KeyboardInterrupt):
        for change in onceseen.watch(config=settings):
            print(json.dumps(change), flush=True)


@app.command(epilog=examples("export --out model.onnx", "export --triton models/"))
@with_settings("models", "home")
def export(
    settings: TrainerSettings,
    out: Annotated[Path | None, Option(metavar="FILE", help="The ONNX file to write.")] = None,
    triton: Annotated[
        Path | None, Option(metavar="FOLDER", help="A Triton model repository to write into.")
    ] = None,
    # Named `precision`, it would be taken for the training setting.
    number_type: Annotated[
        str | None,
        Option(
            "--precision",
            metavar="int8|float32",
            help="The type of the model's numbers. A float32 file suits a GPU, and takes several "
            "photos at once.",
            show_default="what a node uses on a CPU",
        ),
    ] = None,
    pin_version: Annotated[
        int | None, Option(metavar="N", help="Export this version.", show_default="the newest")
    ] = None,
) -> None:
    """Write the model as one ONNX file that any runtime can load."""
    manifest, written = export_files(settings, out, triton, number_type)
    for file in written:
        size = f"{counted(len(manifest.labels), 'class')}, {file.stat().st_size / 1e6:.1f} MB"
        say(f"Wrote version {manifest.version} ({size}) to {file}.")
