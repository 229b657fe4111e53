"""The manual's examples run, and its tables match the code."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import onceseen
from onceseen_protocol.models.manifest import Manifest
from onceseen_trainer.learners.catalogue import METHODS
from onceseen_trainer.pipeline.settings import load_settings
from onceseen_trainer.replay.sources.named import NAMED
from onceseen_trainer.report.results import Run
from tests.support.lessons import Pupil
from tests.support.manual import PAGES, ROOT, example, page
from tests.support.photos import counts, digit, drain
from tests.support.replays import replay


def first_column(name):
    cells = re.findall(r"^\| (`.*?) \|", page(name), re.M)
    return {word for cell in cells for word in re.findall(r"`(\w+)", cell)}


def test_both_producers_teach_a_trainer(broker, kcat_installed, home):
    for value, folder in enumerate([Path("kiwi"), Path("lime")]):
        folder.mkdir()
        for index in range(3):
            (folder / f"{index}.jpg").write_bytes(digit(value, index))
    stream = broker.topic(partitions=1)
    for language, program in {"sh": "sh", "python": sys.executable}.items():
        code = example("records", language).replace("localhost:9092", broker.address())
        code = code.replace("images", stream.rpartition("/")[2])
        subprocess.run([program, "-c", code], check=True)
    status = drain(home, stream)
    assert counts(status) == {"Kiwi": 3, "Lime": 3}
    assert status.history[0].batch == "monday"


def test_the_python_example(digits, capsys):
    shutil.copytree(digits, "photos")
    Path("photo.jpg").write_bytes(digit(7, 0))
    exec(example("python", "python"), {})
    _, answer, report = capsys.readouterr().out.splitlines()
    assert (answer.split()[0], report) == ("7", "1 []")


def test_the_settings_example():
    Path("settings.toml").write_text(example("settings", "toml"))
    assert load_settings("settings.toml").kafka_username == "trainer"


def test_every_stored_field_and_public_name_is_listed():
    assert {*Manifest.model_fields, *Run.model_fields} <= first_column("formats")
    assert [name for name in NAMED if name not in page("replay")] == []
    assert [name for name in METHODS if f"`{name}`" not in page("methods")] == []
    assert [name for name in onceseen.__all__ if name not in page("python")] == []


@pytest.mark.parametrize("path", PAGES, ids=os.path.basename)
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', path.read_text()):
        text = (path.parent / (file or path)).read_text(errors="replace")
        headings = re.findall(r"^#+ (.*)", text, re.M)
        anchors = [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings]
        assert anchor in ["", *anchors]


def test_the_readme_is_short_and_the_index_lists_every_page():
    assert len((ROOT / "README.md").read_text().splitlines()) <= 130
    index = (ROOT / "docs/README.md").read_text()
    pages = [path.relative_to(ROOT / "docs") for path in ROOT.glob("docs/*/*.md")]
    assert [path for path in pages if f"({path})" not in index] == []


def test_the_example_of_a_new_method_learns():
    exec(example("CONTRIBUTING", "python"), names := {})
    pupil = Pupil(method="finetune")
    pupil.method = names["Steady"](pupil.settings, {})
    assert pupil.learn([0, 1]).learn([2, 3]).accuracy([2, 3]) > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.toml")), ids=os.path.basename)
def test_a_config_file_replays(path, digits):
    method = load_settings(path).method if "paper" in path.name else "pass"
    few = {"tasks": 1, "images_per_class": 1, "test_images_per_class": 1}
    brief = {"config": path, "epochs": 1, "device": "cpu", "backbone": "small-cnn"}
    runs = replay(digits, method=method, seeds=[1], settings=brief, **few)
    assert [run.method for run in runs] == method.split(",")


def test_the_tritonclient_example(edge, capsys):
    Path("photo.jpg").write_bytes(digit(7, 0))
    exec(example("clients", "python").replace("127.0.0.1:8000", edge.url.partition("//")[2]), {})
    assert capsys.readouterr().out.startswith("7 ")
