"""Each study's results.json, as the repository keeps it."""

import json
from pathlib import Path

from onceseen_trainer.report.results import RESULTS, SCHEMA_VERSION, Run, read_results

STORED = Path(__file__).parent / "stored"

# What each class was mistaken for would be most of the file.
_LEFT_OUT = {"classes": {"__all__": {"mistaken_for"}}}


def stored_runs(folder: Path) -> list[Run]:
    return read_results(folder) if (folder / RESULTS).exists() else []


def store(folder: Path, runs: list[Run]) -> None:
    """Adds to what is there, with one run on each line."""
    lines = [_as_line(run) for run in stored_runs(folder) + runs]
    folder.mkdir(parents=True, exist_ok=True)
    text = f'{{"schema_version":{SCHEMA_VERSION},"runs":[\n' + ",\n".join(lines) + "\n]}\n"
    (folder / RESULTS).write_text(text, encoding="utf-8")


def _as_line(run: Run) -> str:
    text = run.model_dump_json(exclude=_LEFT_OUT)
    rounded = json.loads(text, parse_float=lambda number: float(f"{float(number):.5g}"))
    return json.dumps(rounded, separators=(",", ":"))
