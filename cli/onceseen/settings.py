"""The flags that are settings too, and handing a command its settings."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from onceseen.output.logs import write_log_as
from onceseen_protocol.configuration import read_settings
from onceseen_protocol.errors import OnceseenError
from onceseen_trainer.learners.settings import ENCODING
from onceseen_trainer.pipeline.settings import TrainerSettings, load_settings

Function = Callable[..., None]

# Where a home is: in a folder, or behind its trainer's address.
HOME = "home", "trainer", "model"
LEARNING = (
    *("task", "good", "tiles", "reject_budget", *ENCODING),
    *("adapt", "backbone", "epochs", "pixel_range", "device", "workers"),
)


def _log_as_set(config: Path | None) -> Path | None:
    # The command itself reports bad settings, and its flags may yet mend them.
    with suppress(OnceseenError):
        settings = read_settings(TrainerSettings, config, {})
        if "log_format" in settings.model_fields_set:
            write_log_as(settings.log_format)
    return config


def _log_as_given(log_format: str | None) -> str | None:
    if log_format:
        write_log_as(log_format)
    return log_format


def _flag(
    metavar: str, help: str, default: str | bool = False, kind: type = str, **more: Any
) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=help, show_default=default, **more)]


def _switch(name: str, help: str) -> Any:
    return Annotated[bool | None, Option(name, help=help)]


_FLAGS = {
    "home": _flag(
        "FOLDER",
        "The home: the folder that holds what the model has learned.",
        "onceseen-home",
        Path,
    ),
    "trainer": _flag("URL", "The address of a running trainer, to use in place of --home."),
    "model": _flag("NAME", "The model to use, where there are several."),
    "homes": _flag(
        "FOLDER", "A folder that holds a home for each model, to use in place of --home.", kind=Path
    ),
    "workers": _flag(
        "ADDRESS", "A Ray cluster on which to decode and embed photos, such as ray://head:10001."
    ),
    "feedback": _flag(
        "STREAM",
        "Accept POST /feedback, and send the corrections to this stream or trainer. With 'none', "
        "feedback is only counted.",
    ),
    "models": _flag(
        "STORE",
        "The store to take the model from: a folder, an http(s):// address or an s3:// address.",
        "HOME/models",
    ),
    "publish_to": _flag(
        "STORE", "Also publish each version to this folder or s3:// address. A home remembers it."
    ),
    "unknowns": _flag(
        "STREAM",
        "The stream on which nodes send unknown photos to the trainer's inbox.",
    ),
    "config": _flag("FILE", "A TOML file of settings.", kind=Path, callback=_log_as_set),
    "log_format": _flag("text|json", "The format of the log.", "text", callback=_log_as_given),
    "host": _flag("ADDRESS", "The address to listen on.", "127.0.0.1"),
    "allow_anonymous": _switch("--allow-anonymous", "Listen beyond this machine without a token."),
    "pixel_range": _flag(
        "BLACK,WHITE",
        "The values that mean black and white in photos of more than 8 bits, such as 0,4095. A "
        "home keeps it.",
    ),
    "task": _flag(
        "classes|objects|flaws",
        "Whether to name what each photo shows, find and count things in it, or inspect parts. A "
        "home keeps it.",
        "classes",
    ),
    "good": _flag("NAME", "For flaws, the label that marks good parts. A home keeps it.", "good"),
    "tiles": _flag(
        "N",
        "To see small objects or flaws, cut each photo into N tiles along its shorter side. A "
        "home keeps it.",
        "1, but for flaws chosen to suit the photos",
        int,
    ),
    "reject_budget": _flag(
        "SHARE",
        "The share of known things that may be called unknown, or of good parts that may be "
        "called flawed.",
        "0.05",
        float,
    ),
    "method": _flag(
        "NAME",
        "The way to learn, from those that 'onceseen methods' lists. A home keeps it.",
        "prototype",
    ),
    "encoder": _flag(
        "NAME",
        "The pretrained encoder: a Hugging Face name, a timm model, a folder or an ONNX file. A "
        "home keeps it.",
        "facebook/dinov2-small",
    ),
    "preset": _flag(
        "NAME", "A ready choice of encoder: fast, standard or best. A home keeps it.", "standard"
    ),
    "image_size": _flag(
        "N", "The side of the input in pixels, for an ONNX encoder or a backbone.", kind=int
    ),
    "encoder_mean": _flag(
        "R,G,B", "For an ONNX encoder, the means to subtract from pixels of 0 to 1."
    ),
    "encoder_std": _flag(
        "R,G,B", "For an ONNX encoder, the standard deviations to divide the pixels by."
    ),
    "adapt": _switch(
        "--adapt", "Adapt the pretrained encoder to the first lesson, and then freeze it."
    ),
    "backbone": _flag(
        "NAME",
        "What to train: tiny-cnn, small-cnn, cifar-resnet18, dense, adapter or a timm model.",
        "chosen to suit the photos",
    ),
    "epochs": _flag(
        "N",
        "How many passes to make over each lesson, when training a network or with --adapt.",
        kind=int,
    ),
    "device": _flag(
        "auto|cpu|cuda", "Where to compute. With auto, a GPU is used if one works.", "auto"
    ),
}


def with_settings(*shared: str) -> Callable[[Function], Function]:
    """Adds these flags and --config to a command, whose first argument is then the settings. Any
    flag of its own that has a setting's name goes into them too."""

    def decorate(command: Function) -> Function:
        _, *own = inspect.signature(command).parameters.values()
        kind = inspect.Parameter.KEYWORD_ONLY
        added = [
            inspect.Parameter(name, kind, default=None, annotation=_FLAGS[name])
            for name in (*shared, "config")
        ]

        @wraps(command, assigned=("__name__", "__doc__"))
        def run(**given: Any) -> None:
            flags = {name: given[name] for name in given if name in TrainerSettings.model_fields}
            # An option takes one value, so those after it arrive as arguments.
            if more := given.get("more_models"):
                if not flags["models"]:
                    raise OnceseenError(f"Name a store with --models, as in --models {more[0]}.")
                flags["models"] = [*flags["models"], *more]
            command(load_settings(given["config"], **flags), *(given[each.name] for each in own))

        run.__dict__["__signature__"] = inspect.Signature([*own, *added])
        return run

    return decorate
