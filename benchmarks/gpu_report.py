"""The GPU's tests, the speed race and the full-size CIFAR-100 runs, in that order, and then the
docs' tables. Run it again to go on from where it stopped. It uses no network."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.field.running import run_studies
from benchmarks.field.storing import STORED, GpuChecks
from benchmarks.field.studies import IN_GPU_REPORT, STUDIES
from benchmarks.field.tables import write_tables
from benchmarks.speed.training import race, races
from onceseen_protocol.errors import OnceseenError
from onceseen_trainer.encoders.devices import uses_gpu

# A race cannot be cut, so it starts only with this long to go.
_SECONDS_PER_RACE = 300
_UNFINISHED = 3


def run_tests(folder: Path, checks: GpuChecks, deadline: float | None) -> bool:
    """Whether every test has had its turn. One that has passed is not run again."""
    passed = [f"--deselect={name}" for name, outcome in checks.tests.items() if outcome == "PASSED"]
    command = [
        sys.executable,
        "-u",
        "-m",
        "pytest",
        "--verbose",
        "--color=no",
        str(folder),
        *passed,
    ]
    with tempfile.TemporaryFile("w+") as output:
        ended = None
        with suppress(subprocess.TimeoutExpired):
            left = deadline and deadline - time.monotonic()
            ended = subprocess.run(command, stdout=output, timeout=left)
        output.seek(0)
        print(text := output.read())
    checks.tests |= dict(re.findall(r"^(\S+::\S+) (PASSED|FAILED|ERROR|SKIPPED)", text, re.M))
    # Any other code means that pytest could not start them.
    if ended and ended.returncode not in (0, 1, 5):
        raise OnceseenError("The GPU's tests could not be run. Their output is above.")
    return ended is not None


def run_races(mnist: Path, checks: GpuChecks, stored: Path, deadline: float | None) -> bool:
    for method, backbone in races():
        if (name := f"`{method}` on `{backbone}`") in checks.races:
            continue
        if deadline and deadline - time.monotonic() < _SECONDS_PER_RACE:
            return False
        with tempfile.TemporaryDirectory() as folder:
            checks.races[name] = race(method, backbone, mnist, Path(folder)).measured
        checks.save(stored)
    return True


def report(cifar100: Path, mnist: Path, scratch: Path, deadline: float | None) -> bool:
    """Whether it is complete."""
    checks = GpuChecks.load(STORED)
    if not checks.tests_finished:
        checks.tests_finished = run_tests(Path("tests/gpu"), checks, deadline)
        checks.save(STORED)
    studies = {name: STUDIES[name] for name in IN_GPU_REPORT}
    return (
        checks.tests_finished
        and run_races(mnist, checks, STORED, deadline)
        and run_studies(studies, {"cifar100": cifar100}, STORED, scratch, deadline)
    )


def main() -> int:
    started = time.monotonic()
    parser = argparse.ArgumentParser(prog="make gpu-report", description=__doc__)
    parser.add_argument("--cifar100", type=Path, required=True, help="it holds train/ and test/")
    parser.add_argument("--mnist", type=Path, required=True, help="mnist.npz, for the race")
    parser.add_argument("--minutes", type=float, help="stop after this long; 6 or more")
    parser.add_argument("--scratch", type=Path, default=Path("build/field"), help="for the replays")
    given = parser.parse_args()
    if missing := [path for path in (given.cifar100, given.mnist) if not path.exists()]:
        parser.error(f"there is no {missing[0]}")
    if given.minutes is not None and not given.minutes >= 6:
        parser.error("--minutes must be 6 or more, or a race would never start")
    os.environ |= {"ONCESEEN_DEVICE": "cuda", "HF_HUB_OFFLINE": "1"}
    deadline = given.minutes and started + 60 * given.minutes
    try:
        uses_gpu("cuda")
        is_complete = report(given.cifar100, given.mnist.resolve(), given.scratch, deadline)
    except OnceseenError as error:
        sys.exit(str(error))
    write_tables()
    print("The report is complete." if is_complete else "Not complete yet. Run this again.")
    return 0 if is_complete else _UNFINISHED


if __name__ == "__main__":
    sys.exit(main())
