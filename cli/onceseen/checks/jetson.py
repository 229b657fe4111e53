"""Whether this user may open a Jetson's GPU. If not, CUDA fails without saying why."""

import os
from collections.abc import Iterator
from pathlib import Path

from onceseen.checks.finding import Finding
from onceseen_trainer.pipeline.settings import TrainerSettings

DEVICES = Path("/dev")
# Only a Jetson has this one, and so does a container that is given its GPU.
_MEMORY = "nvmap"
# JetPack 6 gives the last to the group render, and the others to video.
_NEEDED = _MEMORY, "nvhost-ctrl-gpu", "nvgpu/igpu0/ctrl", "dri/renderD*"


def gpu_access(settings: TrainerSettings) -> Iterator[Finding]:
    if settings.device == "cpu" or not (DEVICES / _MEMORY).exists():
        return
    files = [file for pattern in _NEEDED for file in sorted(DEVICES.glob(pattern))]
    # Some are read-only even for their group.
    closed = [file for file in files if not os.access(file, os.R_OK)]
    if not closed:
        yield Finding("ok", "This user may open the Jetson's GPU.")
        return
    yield Finding(
        "fail" if settings.device == "cuda" else "warn",
        f"This user may not open {', '.join(map(str, closed))}, so the GPU cannot be used.",
        _remedy(closed),
    )


def _remedy(closed: list[Path]) -> str:
    # Windows has neither module.
    import grp
    import pwd

    numbers = sorted({file.stat().st_gid for file in closed})
    if 0 in numbers:
        return "JetPack's udev rules should give these to the groups video and render, not to root."
    # A container seldom has a name for the board's groups, or the same number for a name.
    flags = " ".join(f"--group-add {number}" for number in numbers)
    for_a_container = f"Start a container with: {flags}"
    try:
        groups = ",".join(grp.getgrgid(number).gr_name for number in numbers)
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return for_a_container
    command = f"sudo usermod --append --groups {groups} {user}"
    return f"Run '{command}', and restart the service. {for_a_container}"
