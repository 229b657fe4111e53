"""Each guide's commands run as they are written, in order, and do what it says."""

import json
import shutil
from pathlib import Path

import pytest

import onceseen
from onceseen_trainer.report.results import read_results
from tests.support.guides import Reader
from tests.support.manual import ROOT
from tests.support.parts import plate, write_plates
from tests.support.photos import counts, encoded, noise
from tests.support.processes import wait_until
from tests.support.scenes import THREE, drawn, tray, write_coco
from tests.support.sightings import BLUE, KNOWN, RED, swatch
from tests.support.video import write_video

COLOURS = {"Kiwi": KNOWN[2], "Lime": KNOWN[6], "Pear": KNOWN[9], "Fig": (30, 30, 30)}


@pytest.fixture
def reader(curl_installed):
    with Reader() as opened:
        yield opened


def write_swatches(folder, colour, indices=range(8)):
    Path(folder).mkdir(parents=True)
    for index in indices:
        Path(folder, f"{index}.jpg").write_bytes(swatch(colour, index))


@pytest.fixture
def photos():
    for name, colour in COLOURS.items():
        write_swatches(f"photos/{name}", colour)
    write_swatches("mangoes", RED)


def test_recognising_products(reader, photos):
    for name, colour in COLOURS.items():
        write_swatches(f"check/{name}", colour, range(100, 103))
    write_swatches("plums", BLUE)
    Path("new-photo.jpg").write_bytes(swatch(RED, 200))
    answer = json.loads(reader.follow("recognise-products")[-1])
    assert (answer["label"], answer["metadata"]) == ("Mango", {"sku": "4051"})
    status = onceseen.status()
    assert set(counts(status)) == {*COLOURS, "Mango"}
    assert status.accuracy > 0.9


def test_counting_objects(reader, finding, monkeypatch):
    monkeypatch.delenv("ONCESEEN_TASK")
    sets = {"trays/train": range(10), "trays/valid": [100, 101], "new-trays": [900]}
    for folder, seeds in sets.items():
        write_coco(Path(folder), seeds)
    write_coco(Path("more-trays"), range(20, 26), ("yellow",))
    Path("tray.jpg").write_bytes(tray(901, (*THREE, "yellow"))[0])
    write_video("belt.mp4", [(drawn([("red", (x, 130), 20)])[0], 0.2) for x in range(130, 260, 16)])
    *_, events, answer = reader.follow("count-objects")
    crossing = json.loads(events.splitlines()[-1])
    assert (crossing["event"], crossing["counts"]) == ("crossing", {"red": 1})
    assert json.loads(answer)["counts"] == dict.fromkeys([*THREE, "yellow"], 2)
    assert Path("drawn/900.jpg").exists()


def test_inspecting_parts(reader, inspecting, monkeypatch):
    monkeypatch.delenv("ONCESEEN_TASK")
    for folder, seeds in {"parts/good": range(16), "check/good": range(100, 103)}.items():
        write_plates(Path(folder), seeds)
    for seed, folder in enumerate(["new-parts", "check/crack", "flaws/crack"], 200):
        write_plates(Path(folder), [seed], "rust")
    for seed, path in enumerate(["parts/good/odd-one.jpg", "part.jpg"], 300):
        Path(path).write_bytes(plate(seed, "rust")[0])
    answer = json.loads(reader.follow("inspect-parts")[-1])
    assert (answer["flawed"], answer["label"]) == (True, "crack")
    status = onceseen.status()
    assert (status.thresholds.reject_budget, status.missed) == (0.02, 0)
    assert Path("drawn/200.jpg").exists()


def test_running_a_fleet(reader, photos, broker, kcat_installed, monkeypatch):
    monkeypatch.setenv("ONCESEEN_QUIET_SECONDS", "0.1")
    Path("photo.jpg").write_bytes(swatch(COLOURS["Kiwi"], 200))
    Path("plums").mkdir()
    # As large as a phone's photo.
    assert Path("plums/1.jpg").write_bytes(encoded(noise(0, 2400), "JPEG", quality=92)) > 5_000_000
    topic = broker.topic(partitions=None).rpartition("/")[2]
    reader.places |= {"broker:9092": broker.address(), "images": topic}
    printed = "".join(reader.follow("run-a-fleet"))
    assert 'onceseen_camera_feedback_total{camera="till-1"' in printed
    assert "onceseen_accuracy_ratio 1.0" in printed
    wait_until(lambda: set(counts(onceseen.status("fleet"))) == {*COLOURS, "Plum"})


def test_comparing_methods(reader, photos, monkeypatch):
    # The tiny encoder is named in the settings, which would otherwise make it the backbone.
    monkeypatch.setenv("ONCESEEN_BACKBONE", "adapter")
    shutil.copytree(ROOT / "examples", "examples")
    assert "6 passed" in "".join(reader.follow("compare-methods"))
    runs = read_results(Path("both")) + read_results(Path("mine"))
    assert len({run.method for run in runs}) == 6
    assert min(run.final_accuracy for run in runs) > 0.7
