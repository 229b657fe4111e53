"""Runs what a study still lacks, as `onceseen replay` commands."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import fields
from pathlib import Path
from queue import SimpleQueue

from benchmarks.field.storing import is_of, store, stored_runs
from benchmarks.field.studies import Flags, Study
from onceseen_protocol.configuration import PREFIX
from onceseen_trainer.replay.tasks import Cutting
from onceseen_trainer.report.results import Run, read_results

_FLAGS = {field.name for field in fields(Cutting)} | {"seed", "config"}


def run_studies(
    studies: Mapping[str, Study],
    data: Mapping[str, Path],
    stored: Path,
    scratch: Path,
    deadline: float | None = None,
) -> bool:
    """Whether every replay finished by the deadline, which is on the monotonic clock. On a CPU each
    has one core, and all cores are in use."""
    on_gpu = any(study.needs_gpu for study in studies.values())
    every_core = sorted(map(str, os.sched_getaffinity(0)))
    idle: SimpleQueue[str] = SimpleQueue()
    for cores in [",".join(every_core)] if on_gpu else every_core:
        idle.put(cores)

    def replay(name: str, flags: Flags) -> tuple[str, list[Run]]:
        out = scratch / "-".join(map(str, [name, *flags.values()]))
        cores, study = idle.get(), studies[name]
        try:
            return name, _replay(data[study.data], out, study.flags | flags, cores, deadline)
        except subprocess.TimeoutExpired:
            return name, []
        finally:
            idle.put(cores)

    finished = True
    with ThreadPoolExecutor(idle.qsize()) as pool:
        jobs = [
            (name, flags) for name in studies for flags in lacking(studies[name], stored / name)
        ]
        for job in as_completed([pool.submit(replay, *each) for each in jobs]):
            name, runs = job.result()
            finished &= bool(runs)
            if runs:
                store(stored / name, runs)
            for run in runs:
                print(f"{name}: {run.method}, {run.average_incremental_accuracy:.1%}", flush=True)
    return finished


def lacking(study: Study, folder: Path) -> Iterator[Flags]:
    runs = stored_runs(folder)
    for flags in study.replays:
        held = {run.seed for run in runs if is_of(run, flags)}
        if seeds := [str(seed) for seed in study.seeds if seed not in held]:
            yield flags | {"seed": ",".join(seeds)}


def _replay(data: Path, out: Path, given: Flags, cores: str, deadline: float | None) -> list[Run]:
    """A replay that was interrupted goes on from where it was."""
    command = ["taskset", "--cpu-list", cores, sys.executable, "-m", "onceseen", "replay"]
    command += [str(data), "--out", str(out)]
    command += [f"--{key.replace('_', '-')}={given[key]}" for key in given.keys() & _FLAGS]
    settings = {PREFIX + key.upper(): str(given[key]) for key in given.keys() - _FLAGS}
    left = deadline and deadline - time.monotonic()
    ended = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, timeout=left
    )
    if ended.returncode:
        print(f"{out.name} failed:\n{ended.stderr[-2000:]}", file=sys.stderr)
        return []
    return read_results(out)
