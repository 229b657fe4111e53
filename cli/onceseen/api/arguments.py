"""From what a caller gives to what the operations take."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from numbers import Real
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from onceseen_protocol.boxes import Task
from onceseen_protocol.datasets import Choices, DataSet, open_dataset
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.records import parse_split
from onceseen_protocol.text import clean_name
from onceseen_trainer.pipeline.settings import TrainerSettings, load_settings

Location = str | Path
Label = str | int | float


def settings_from(
    config: Location | TrainerSettings | None = None, **given: Any
) -> TrainerSettings:
    """The command line has read its settings already, and gives them as `config`."""
    if isinstance(config, TrainerSettings):
        return config
    plain = {name: fspath(v) if isinstance(v, PathLike) else v for name, v in given.items()}
    return load_settings(config, **plain)


def paths_in(given: Location | Iterable[Location]) -> list[Path]:
    each = [given] if isinstance(given, str | PathLike) else given
    return [Path(path).expanduser() for path in each]


def reading(
    folder: Location,
    label: Label | None,
    split: str | None,
    layout: str | None,
    class_level: int | None,
    label_column: str | None,
    task: Task,
    good: str,
) -> AbstractContextManager[DataSet]:
    if not isinstance(folder, str | PathLike):
        raise OnceseenError("Name a folder or a file. For images in memory, use send_images.")
    choices = Choices(
        None if label is None else class_name(label),
        parse_split(split) if split else None,
        layout and layout.lower(),
        class_level,
        label_column,
        task,
        good,
    )
    return open_dataset(Path(folder).expanduser(), choices)


def class_name(label: object) -> str:
    if isinstance(label, np.generic | np.ndarray) and label.size == 1:
        label = label.item()
    if not isinstance(label, str | Real) or label != label:
        raise OnceseenError(f"A label is text or a number, and not {label!r:.40}.")
    is_whole = isinstance(label, float) and label.is_integer()
    return clean_name(f"{label:.0f}" if is_whole else str(label))
