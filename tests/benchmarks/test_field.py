"""The studies behind the docs' tables."""

import re
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.field.cells import seconds
from benchmarks.field.running import lacking, run_studies
from benchmarks.field.storing import STORED, stored_runs
from benchmarks.field.studies import STUDIES
from benchmarks.field.tables import PAGES, with_tables
from onceseen_trainer.pipeline.settings import load_settings
from onceseen_trainer.pipeline.setup import check_settings
from tests.support.lessons import examples
from tests.support.replays import made_up_run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_show_the_stored_runs(page):
    text = page.read_text()
    emptied = re.sub(r"(<!-- table: \w+ -->).*?(<!-- end)", r"\1\2", text, flags=re.S)
    assert emptied != text
    assert with_tables(emptied, STORED) == text


@pytest.mark.parametrize("name", [name for name, study in STUDIES.items() if not study.needs_gpu])
def test_a_stored_study_is_whole(name):
    assert list(lacking(STUDIES[name], STORED / name)) == []


@pytest.mark.parametrize("name", ["gpu-papers", "gpu-half-base"])
def test_every_method_takes_the_settings_for_a_gpu(name):
    study = STUDIES[name]
    for flags in study.replays:
        settings = load_settings(study.flags["config"], device="cpu", **flags)
        check_settings(None, settings)
        assert (settings.backbone, settings.variant) == ("cifar-resnet18", "paper")


def test_a_run_that_was_timed_only_in_part_shows_no_time():
    run = made_up_run(["a", "b"], 2)
    run.tasks = [task.model_copy(update={"learning_seconds": 30}) for task in run.tasks]
    assert seconds([run, run]) == "60 s"
    run.tasks[0].learning_seconds = None
    assert seconds([run]) == "not timed"


def test_a_study_for_a_gpu_runs_once_and_fills_its_cell():
    pixels, targets = examples(range(4))
    splits = {"train": slice(None, None, 2), "test": slice(1, None, 2)}
    arrays = {"x": pixels, "y": targets}
    np.savez("few.npz", **{f"{k}_{s}": v[splits[s]] for k, v in arrays.items() for s in splits})
    study = STUDIES["gpu-ours-equal"]
    smaller = {"tasks": 2, "epochs": 1, "device": "cpu", "backbone": "dense"}
    studies = {"gpu-ours-equal": replace(study, flags=study.flags | smaller)}
    Path("stored").mkdir()
    Path("stored/race-equal").symlink_to(STORED / "race-equal")
    page = "<!-- table: race --><!-- end -->"
    assert "not run" in with_tables(page, Path("stored"))

    arguments = studies, {"cifar100": Path("few.npz")}, Path("stored"), Path("scratch")
    assert not run_studies(*arguments, deadline=time.monotonic())
    for _ in range(2):
        assert run_studies(*arguments)
    (run,) = stored_runs(Path("stored/gpu-ours-equal"))
    assert f"| {100 * run.average_incremental_accuracy:.1f} |\n" in with_tables(
        page, Path("stored")
    )
