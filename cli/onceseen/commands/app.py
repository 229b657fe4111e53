"""The `onceseen` command itself, which the sub-commands attach to."""

from typing import Annotated

from typer import Exit, Option, Typer

import onceseen


def examples(*lines: str) -> str:
    # The backspace keeps the paragraph from being wrapped.
    return "\n".join(["\b", "Examples:", *(f"  onceseen {line}" for line in lines)])


app = Typer(
    help="Teach edge cameras new classes from a stream of images, and keep none of the images.",
    epilog=examples("demo", "learn photos/", "predict new-photo.jpg"),
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"onceseen {onceseen.__version__}")
        raise Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass
