"""The arguments and flags that several commands share, and that are not settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from onceseen_protocol.errors import OnceseenError

Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="A folder, a zip or a tar file of labelled photos. It may hold a folder for each "
        "class, or photos with files of labels or boxes.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]

ClassesPerBatch = Annotated[
    int | None,
    Option(metavar="N", help="Make a lesson of every N classes.", show_default="all in one lesson"),
]
Label = Annotated[
    str | None, Option(metavar="NAME", help="Give every photo in DATA this one label.")
]
Split = Annotated[
    str | None,
    Option(
        metavar="train|eval",
        help="Whether these are training photos or eval photos. Eval photos measure the model, "
        "and never teach it.",
    ),
]
Layout = Annotated[
    str | None,
    Option(
        "--layout",
        metavar="KIND",
        help="How the labels are laid out: folders, table, coco, yolo or voc.",
        show_default="worked out from the files",
    ),
]
ClassLevel = Annotated[
    int | None, Option(metavar="N", help="Take the folders that lie N levels deep as the classes.")
]
LabelColumn = Annotated[
    str | None,
    Option(metavar="NAME", help="Where the labels are in a table, the column that holds them."),
]
DryRun = Annotated[
    bool,
    Option(
        "--dry-run", help="Show what would be used and what would be skipped, and do nothing else."
    ),
]
Correct = Annotated[
    bool,
    Option(
        "--correct",
        help="If a photo was learned under another label, move it to the one given here.",
    ),
]


def pairs_in(given: list[str], example: str, keys: Sequence[str] = ()) -> dict[str, str]:
    """`keys` are those that are known, and so may have an equals sign of their own."""
    pairs: dict[str, str] = {}
    for text in given:
        known = [key for key in keys if text.startswith(f"{key}=")]
        key = max(known, key=len, default=text.partition("=")[0])
        value = text[len(key) + 1 :]
        if key == text:
            raise OnceseenError(f"'{text}' has no '='. Write each pair as in {example}.")
        if pairs.setdefault(key, value) != value:
            raise OnceseenError(f"'{key}' is given twice, with different values.")
    return pairs
