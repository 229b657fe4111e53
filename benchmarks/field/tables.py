"""The docs' tables, from the stored runs. Each stands between two comments that name it."""

from pathlib import Path

from rich.filesize import decimal

from benchmarks.field import papers
from benchmarks.field.cells import Rows, accuracies, average, best_first, percent, seconds
from benchmarks.field.storing import STORED, stored_runs
from benchmarks.field.studies import IN_GPU_REPORT
from docs.generate.markdown import filled, table
from onceseen_trainer.learners.catalogue import METHODS
from onceseen_trainer.learners.trained.method import TrainedNetwork

PAGES = [
    Path(__file__).parents[2] / "docs/explanation" / name for name in ("methods.md", "results.md")
]

_PUBLISHED_ON_MNIST = {"dgr": 91.2, "si": 19.7, "mas": 19.5}
_PARTS = {
    None: "Nothing",
    "depths": "`depths`: features come from the last stage only",
    "mirrors": "`mirrors`: the statistics see each image one way",
    "shares": "`shares`: every task trains for all the epochs",
    "holding": "`holding`: features move freely",
    "carrying": "`carrying`: old Gaussians stay where they were",
    "covariance": "`covariance`: the head uses only the means",
}


def write_tables() -> None:
    for page in PAGES:
        page.write_text(with_tables(page.read_text(encoding="utf-8"), STORED), encoding="utf-8")


def with_tables(page: str, stored: Path) -> str:
    return filled(page, lambda name: table(*_TABLES[name](stored)))


def _field(stored: Path) -> Rows:
    yield "Method", "Average", "Final", "Time", "Kept", "Keeps", "On a GPU", "Published"
    on_gpu = [
        run for name in (*IN_GPU_REPORT, "gpu-half-base") for run in stored_runs(stored / name)
    ]
    runs = stored_runs(stored / "pretrained") + stored_runs(stored / "half-base")
    for run in best_first(runs):
        method = METHODS[run.method]
        note = ", replay only" * method.replay_only + ", pretrained" * (
            not isinstance(method, TrainedNetwork)
        )
        yield (
            f"`{run.method}`{note}",
            *accuracies([run]),
            seconds([run]) if isinstance(method, TrainedNetwork) else "",
            decimal(run.tasks[-1].bytes_kept),
            method.keeps,
            average([r for r in on_gpu if r.method == run.method])
            * isinstance(method, TrainedNetwork),
            str(papers.PUBLISHED_AVERAGES.get(run.method, "")),
        )


def _race(stored: Path) -> Rows:
    yield "Tasks", "Method", "Epochs", "Time", "Average", "Final", "On a GPU"
    for study, tasks in {"half-base": "Half base", "equal": "Ten equal"}.items():
        runs = stored_runs(stored / f"race-{study}")
        for method in sorted({run.method for run in runs}, key=lambda m: (m != "carry", m)):
            own, is_ours = [run for run in runs if run.method == method], method == "carry"
            yield (
                tasks * is_ours,
                f"`{method}`",
                str(own[0].settings["epochs"]),
                seconds(own),
                *accuracies(own),
                average(stored_runs(stored / f"gpu-ours-{study}")) * is_ours,
            )


def _equal(stored: Path) -> Rows:
    yield "Method", "Epochs", "Time", "Average", "Final"
    for run in best_first(stored_runs(stored / "equal")):
        yield f"`{run.method}`", str(run.settings["epochs"]), seconds([run]), *accuracies([run])


def _softmax(stored: Path) -> Rows:
    yield "Method, with a local softmax", "Average", "Final"
    for run in best_first(stored_runs(stored / "local-softmax")):
        yield f"`{run.method}`", *accuracies([run])


def _ablation(stored: Path) -> Rows:
    yield "Left out", "Time", "Average", "Final"
    runs = stored_runs(stored / "ablation")
    runs += [run for run in stored_runs(stored / "equal") if run.method == "carry"]
    for part, meaning in _PARTS.items():
        if own := [run for run in runs if run.settings.get("carry_without") == part]:
            yield meaning, seconds(own), *accuracies(own)


def _mnist(stored: Path) -> Rows:
    yield "Method", "Final", "Published"
    for method, published in _PUBLISHED_ON_MNIST.items():
        own = [run for run in stored_runs(stored / "mnist") if run.method == method]
        yield f"`{method}`", percent([run.final_accuracy for run in own]), str(published)


_TABLES = {"field": _field, "softmax": _softmax, "race": _race, "equal": _equal}
_TABLES |= {"ablation": _ablation, "mnist": _mnist, **papers.TABLES}
