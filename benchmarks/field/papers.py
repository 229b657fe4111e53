"""The tables that hold our methods against their papers, and against PyCIL."""

import json
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import fmean

from benchmarks.field.cells import Rows, accuracies, average, best_first, percent
from benchmarks.field.storing import GpuChecks, is_of, stored_runs
from benchmarks.field.studies import STUDIES
from onceseen_trainer.report.results import Run

# The pages give the sources.
PUBLISHED_AVERAGES = {"ewc": 21.2, "lwf-mc": 27.4, "sdc": 57.0, "abd": 62.5, "pass": 61.8}
PUBLISHED_AVERAGES |= {"il2a": 60.3, "ssre": 65.0, "fetril": 65.2, "fecam": 70.8, "acil": 71.1}
PUBLISHED_AVERAGES |= {"icarl": 54.2, "joint": 79.2, "r-dfcil": 61.7, "der": 72.5}
_AFC_PO_ROWS = {
    "`finetune`": "",
    "The paper's variant, held weights alone": "+9.2",
    "The paper's variant, feature consolidation alone": "+17.5",
    "The paper's variant, both": "+31.9",
    "Tuned": "",
}


def _runs(stored: Path, study: str, **flags: object) -> list[Run]:
    return [run for run in stored_runs(stored / study) if is_of(run, flags)]


def _of_pycil(stored: Path) -> dict[str, list[float]]:
    """Its average accuracy with each seed."""
    averages: dict[str, list[float]] = json.loads((stored / "pycil" / "peer.json").read_bytes())
    return averages


def _pycil(stored: Path) -> Rows:
    yield "Method", "PyCIL", "Our paper variant", "Difference"
    for method, theirs in _of_pycil(stored).items():
        if method in ("pass", "il2a"):
            continue
        ours = _runs(stored, "pycil", method=method, variant="paper")
        lead = fmean(run.average_incremental_accuracy or 0 for run in ours) - fmean(theirs)
        yield f"`{method}`", percent(theirs), average(ours), f"{round(100 * lead, 1) + 0:+.1f}"


def _beside_its_paper(method: str, stored: Path) -> Rows:
    paper, tuned = (_runs(stored, "pycil", method=method, variant=v) for v in ("paper", "tuned"))
    yield "Average accuracy", "Published", "PyCIL", "Our paper variant", "Our tuned one"
    yield "Small, on a CPU", "", percent(_of_pycil(stored)[method]), average(paper), average(tuned)
    on_gpu = average(_runs(stored, "gpu-papers", method=method))
    yield "Full size, on a GPU", str(PUBLISHED_AVERAGES[method]), "not run", on_gpu, "not run"


def _afc_po(stored: Path) -> Rows:
    yield "Method", "Average", "Final", "Over `finetune`", "In the paper"
    runs = [_runs(stored, "afc-po", **flags)[0] for flags in STUDIES["afc-po"].replays]
    for run, (name, published) in zip(runs, _AFC_PO_ROWS.items(), strict=True):
        own, floor = (each.average_incremental_accuracy or 0 for each in (run, runs[0]))
        yield name, *accuracies([run]), f"{100 * (own - floor):+.1f}" * (own != floor), published


def _vae(stored: Path) -> Rows:
    yield "Spread", "L-Softmax", "Selection", "Average", "Final"
    for flags in STUDIES["vae"].replays:
        switches = ("on" if flags[name] else "off" for name in ("vae_margin", "vae_selection"))
        yield str(flags["vae_spread"]), *switches, *accuracies(_runs(stored, "vae", **flags))


def _adapters(stored: Path) -> Rows:
    yield "Method", "Average", "Final", "Time, against `prototype`"
    runs = stored_runs(stored / "adapters")
    times = {run.method: sum(task.seconds for task in run.tasks) for run in runs}
    for run in runs:
        yield f"`{run.method}`", *accuracies([run]), f"{times[run.method] / times['prototype']:.2f}"


def _plain(study: str, stored: Path) -> Rows:
    yield "Method", "Average", "Final"
    for run in best_first(stored_runs(stored / study)):
        yield f"`{run.method}`", *accuracies([run])


def _gpu(stored: Path) -> Rows:
    checks = GpuChecks.load(stored)
    yield "What", "Measured", "Aim"
    outcomes = Counter(checks.tests.values())
    found = ", ".join(f"{count} {outcome.lower()}" for outcome, count in outcomes.items())
    yield "Tests", found or "not run", "all pass"
    for name, measured in (checks.races or {"Training": "not run"}).items():
        yield f"{name}, against a plain loop", measured, "5 times"
    for method, aim in {"pass": "59.8", "il2a": "58.3", "afc-po": ""}.items():
        yield f"`{method}`, average", average(_runs(stored, "gpu-papers", method=method)), aim
    yield "`carry`, average", average(stored_runs(stored / "gpu-ours-half-base")), "71.3"


TABLES = {name: partial(_beside_its_paper, name) for name in ("pass", "il2a")}
TABLES |= {name: partial(_plain, name) for name in ("long", "grey")}
TABLES |= {"pycil": _pycil, "afc": _afc_po, "vae": _vae, "adapters": _adapters, "gpu": _gpu}
