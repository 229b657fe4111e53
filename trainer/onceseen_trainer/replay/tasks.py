"""Ordering a data set's classes, and cutting them into tasks."""

import csv
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.text import a_few, counted

_DEFAULT_TASKS = 10


@dataclass(frozen=True)
class Cutting:
    """The flags that shape a data set. None is a flag that was not given."""

    tasks: int | None = None
    base: int | None = None
    order: str | None = None
    images_per_class: int | None = None
    test_images_per_class: int | None = None


def parse_seeds(text: str) -> list[int]:
    words = text.replace(",", " ").split()
    if not (words and all(w.isdecimal() and len(w) < 11 and int(w) < 2**32 for w in words)):
        raise OnceseenError(
            f"--seed takes whole numbers from 0 to {2**32 - 1}, such as 1993 or 1,2,3, "
            f"and not '{text}'."
        )
    return list(dict.fromkeys(map(int, words)))


def task_sizes(classes: int, tasks: int | None, base: int | None) -> list[int]:
    """Classes that are left over go to the earliest tasks, one each."""
    rest = classes - (base or 0)
    if rest < 1:
        raise OnceseenError(
            f"--base {base} leaves nothing for later tasks: the data has "
            f"{counted(classes, 'class')}."
        )
    tasks = tasks or max(min(_DEFAULT_TASKS, rest // 2), 1)
    if tasks > rest:
        raise OnceseenError(
            f"--tasks {tasks} is more tasks than classes: the data has {counted(rest, 'class')}"
            f"{' after the base' if base else ''}. Give --tasks {rest} or fewer."
        )
    size, larger = divmod(rest, tasks)
    return ([base] if base else []) + [size + (task < larger) for task in range(tasks)]


def read_order(text: str | None, classes: Sequence[str]) -> str | list[str]:
    """`shuffled`, `natural`, or every class by name."""
    if (word := (text or "shuffled").strip().lower()) in ("shuffled", "natural"):
        return word
    assert text
    listed = [normalize("NFC", name).strip() for name in _listed(text) if name.strip()]
    # Papers list classes by number.
    if sorted(listed) == sorted(map(str, range(len(classes)))) and set(listed) != set(classes):
        return [classes[int(number)] for number in listed]
    counts, known = Counter(listed), set(classes)
    for problem, names in {
        "names what is not a class": [name for name in counts if name not in known],
        "repeats": [name for name, count in counts.items() if count > 1],
        "leaves out": [name for name in classes if name not in counts],
    }.items():
        if names:
            raise OnceseenError(
                f"--order {problem}: {a_few(names)}. Give shuffled, natural, every class once "
                "with commas between, or a file with one class per line."
            )
    return listed


def _listed(text: str) -> list[str]:
    lines = [text]
    if os.path.isfile(text):  # noqa: PTH113 (Path raises for a list too long to be a name)
        try:
            lines = Path(text).read_text(encoding="utf-8-sig").strip().splitlines()
        except UnicodeDecodeError:
            raise OnceseenError(f"{text} is not UTF-8 text. Save it as UTF-8.") from None
    elif re.fullmatch(r"[^,]*(\.txt|\.csv|/[^,]*)", text):
        raise OnceseenError(f"There is no file {text} to read --order from.")
    if re.fullmatch(r"[\d\s,;\[\]()]*", " ".join(lines)):
        return re.findall(r"\d+", " ".join(lines))
    if len(lines) != 1:
        return lines
    return next(csv.reader([" ".join(lines[0].splitlines())], skipinitialspace=True), [])


def cut(
    classes: Sequence[str], order: str | list[str], sizes: Sequence[int], seed: int
) -> list[list[int]]:
    """Each task's classes, as indices."""
    if order == "shuffled":
        # The legacy generator is the one that the field's class orders come from.
        indices = np.random.RandomState(seed).permutation(len(classes)).tolist()
    else:
        index_of = {name: index for index, name in enumerate(classes)}
        indices = [index_of[name] for name in (classes if order == "natural" else order)]
    return [part.tolist() for part in np.split(np.array(indices), np.cumsum(sizes)[:-1])]
