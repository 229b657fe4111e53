"""Each study's results.json, as the repository keeps it."""

import json
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from onceseen_trainer.report.results import RESULTS, SCHEMA_VERSION, Run, read_results

STORED = Path(__file__).parent / "stored"

# What each class was mistaken for would be most of the file.
_LEFT_OUT = {"classes": {"__all__": {"mistaken_for"}}}


class GpuChecks(BaseModel):
    """What the report on a GPU has found, beside its replays."""

    # pytest's outcome, by the test's name.
    tests: dict[str, str] = {}
    tests_finished: bool = False
    races: dict[str, str] = {}

    @classmethod
    def load(cls, stored: Path) -> "GpuChecks":
        path = stored / "gpu.json"
        return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()

    def save(self, stored: Path) -> None:
        (stored / "gpu.json").write_text(self.model_dump_json(indent=1), encoding="utf-8")


def stored_runs(folder: Path) -> list[Run]:
    return read_results(folder) if (folder / RESULTS).exists() else []


def is_of(run: Run, flags: Mapping[str, object]) -> bool:
    """A setting that the run does not record did not shape it."""
    return run.method in str(flags["method"]).split(",") and all(
        run.settings.get(name, value) == value for name, value in flags.items()
    )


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
