"""`onceseen demo`: the real product at work, on photos that come with the install."""

import sys
from pathlib import Path

from onceseen.demo.classes import show_classes
from onceseen.demo.flaws import show_flaws
from onceseen.demo.objects import show_objects
from onceseen.demo.pictures import check_place
from onceseen_protocol.errors import OnceseenError
from onceseen_trainer.pipeline.settings import load_settings

_WITH_A_PICTURE = {"objects": show_objects, "flaws": show_flaws}


def run_demo(
    folder: Path | None, task: str = "classes", out: Path | None = None, stay: bool | None = None
) -> None:
    if task == "classes":
        if out:
            raise OnceseenError("Only --task objects and --task flaws write a picture to --out.")
        is_watched = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
        show_classes(folder, load_settings(), is_watched if stay is None else stay)
        return
    if task not in _WITH_A_PICTURE:
        raise OnceseenError(f"There is no task '{task}'. Choose classes, objects or flaws.")
    if folder:
        raise OnceseenError(
            f"This demo brings its own photos. For yours: onceseen learn FOLDER --task {task}"
        )
    if stay:
        raise OnceseenError(f"The demo of {task} has no console to keep open. Leave out --stay.")
    check_place(out := out or Path(f"onceseen-demo-{task}.jpg"))
    _WITH_A_PICTURE[task](load_settings(), out)
