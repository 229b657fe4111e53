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
    "home": _flag("FOLDER", "The trainer's home.", "onceseen-home", Path),
    "trainer": _flag("URL", "A running trainer's address, in place of --home."),
    "model": _flag("NAME", "Which model, where there are several."),
    "homes": _flag("FOLDER", "In place of --home, a folder with a home for each model.", kind=Path),
    "workers": _flag("ADDRESS", "A Ray cluster to decode and embed on, such as ray://head:10001."),
    "feedback": _flag("STREAM", "Take POST /feedback, and send the corrections here, or to none."),
    "models": _flag("STORE", "A folder, http(s)://... or s3://...", "HOME/models"),
    "publish_to": _flag("STORE", "Also publish to s3://... or a folder. A home remembers it."),
    "unknowns": _flag("STREAM", "Where nodes send what they do not know, for the inbox."),
    "config": _flag("FILE", "A TOML file of settings.", kind=Path, callback=_log_as_set),
    "log_format": _flag("text|json", "How to log.", "text", callback=_log_as_given),
    "host": _flag("ADDRESS", "The address to listen on.", "127.0.0.1"),
    "allow_anonymous": _switch("--allow-anonymous", "Listen beyond this machine without a token."),
    "pixel_range": _flag(
        "BLACK,WHITE", "For images of more than 8 bits, such as 0,4095. A home keeps it."
    ),
    "task": _flag(
        "classes|objects|flaws",
        "Name each photo, find things in it, or inspect parts. A home keeps it.",
        "classes",
    ),
    "good": _flag("NAME", "For flaws, the label of good parts. A home keeps it.", "good"),
    "tiles": _flag(
        "N",
        "For small objects or flaws, the tiles along a photo's shorter side. A home keeps it.",
        "1, or for flaws to suit the photos",
        int,
    ),
    "reject_budget": _flag(
        "SHARE", "Of known items or good parts, how many may be rejected.", "0.05", float
    ),
    "method": _flag("NAME", "One of 'onceseen methods'. A home keeps it.", "prototype"),
    "encoder": _flag(
        "NAME",
        "A Hugging Face name, a timm model, a folder or an ONNX file. A home keeps it.",
        "facebook/dinov2-small",
    ),
    "preset": _flag("NAME", "fast, standard or best. A home keeps it.", "standard"),
    "image_size": _flag("N", "The input's side, for an ONNX encoder or a backbone.", kind=int),
    "encoder_mean": _flag("R,G,B", "What an ONNX encoder subtracts from pixels of 0 to 1."),
    "encoder_std": _flag("R,G,B", "What it then divides them by."),
    "adapt": _switch("--adapt", "Fit the pretrained encoder to the first batch, then freeze it."),
    "backbone": _flag(
        "NAME",
        "The network to train: tiny-cnn, small-cnn, cifar-resnet18, dense or a timm model.",
        "to suit the images",
    ),
    "epochs": _flag("N", "Passes per batch, when training a network or with --adapt.", kind=int),
    "device": _flag("auto|cpu|cuda", "Where to compute.", "auto"),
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
