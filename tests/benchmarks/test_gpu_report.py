"""All of `make gpu-report` that needs no GPU."""

import os
import sys
import time
from pathlib import Path

import pytest

from benchmarks import gpu_report
from benchmarks.field.storing import GpuChecks
from benchmarks.field.tables import with_tables
from benchmarks.support.row import Row

TESTS = """
import pathlib, time

def test_good():
    with open("calls", "a") as calls:
        calls.write(".")

def test_slow_and_bad():
    time.sleep(0 if pathlib.Path("hurry").exists() else 600)
    assert False
"""


def test_the_tests_go_on_from_where_they_were_stopped(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    Path("test_some.py").write_text(TESTS)
    checks = GpuChecks()
    # A busy machine may need more than one piece to get as far.
    for seconds in (2, 8, 60):
        if not checks.tests:
            assert not gpu_report.run_tests(Path(), checks, time.monotonic() + seconds)
    calls = Path("calls").read_text()
    Path("hurry").touch()
    assert gpu_report.run_tests(Path(), checks, None)
    assert Path("calls").read_text() == calls
    checks.save(Path())
    assert "| 1 passed, 1 failed |" in with_tables("<!-- table: gpu --><!-- end -->", Path())


def test_each_race_runs_once_and_only_with_time_to_finish(monkeypatch):
    raced = []
    monkeypatch.setattr(gpu_report, "race", lambda *given: raced.append(given) or Row("", "twice"))
    assert not gpu_report.run_races(Path(), GpuChecks(), Path(), time.monotonic() + 60)
    assert not raced
    for _ in range(2):
        assert gpu_report.run_races(Path(), GpuChecks.load(Path()), Path(), None)
    table = with_tables("<!-- table: gpu --><!-- end -->", Path())
    assert len(raced) == table.count("| twice |") == 4


def test_without_a_gpu_it_says_so_and_stores_nothing(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(gpu_report, "STORED", Path())
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr(sys, "argv", ["", "--cifar100", ".", "--mnist", "."])
    with pytest.raises(SystemExit, match="GPU"):
        gpu_report.main()
    assert not list(Path().iterdir())
