"""What becomes of awkward labels, deep frames, videos and odd photos, all the way through."""

import json
import shutil
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image

import onceseen
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.records import LabelledImage, parse_record
from onceseen_protocol.text import Spellings, plain_name
from onceseen_trainer.pipeline.settings import load_settings
from onceseen_trainer.replay.source import open_source
from onceseen_trainer.replay.tasks import Cutting
from onceseen_trainer.replay.workspace import Workspace
from tests.support.layouts import ROOT, put
from tests.support.mutations import with_mistyped_tag
from tests.support.photos import counts, digit, digit_records, encoded, sealed_digits, teach
from tests.support.processes import predictions, run, server
from tests.support.video import film

LOOK_ALIKES = ["Oat\u00a0Milk", "Oat  Milk", "Oat Milk\u200b", "\ufeffOat\u200d Mi\u00adlk"]
NEEDING_JOINERS = [
    "می\u200cخواهم",
    "क्\u200dष",
    "അവന്\u200d",
    "👩\u200d🌾",
    "🏳️\u200d🌈",
    "🐈\u200d⬛",
]


def test_a_plain_name_drops_what_does_not_show_and_keeps_what_a_script_needs():
    assert {plain_name(name) for name in LOOK_ALIKES} == {"Oat Milk"}
    assert list(map(plain_name, NEEDING_JOINERS)) == NEEDING_JOINERS


def test_labels_that_look_the_same_are_one_class(home):
    records = [r for n, name in enumerate(LOOK_ALIKES) for r in digit_records(0, [n], label=name)]
    assert counts(teach(home, records)) == {"Oat Milk": 4}


def test_a_home_that_has_such_names_keeps_them(home, monkeypatch):
    with monkeypatch.context() as as_it_was:
        as_it_was.setattr(Spellings, "meant", lambda _, label: label)
        names = {0: "Oat  Milk", 1: "Soy Milk", 2: "Soy\u00a0Milk"}
        teach(home, [r for n in names for r in digit_records(n, range(9), label=names[n])])
    later = digit_records(0, [9], label="Oat Milk") + digit_records(2, [9], label=names[2])
    status = teach(home, later)
    assert counts(status) == {"Oat  Milk": 10, "Soy Milk": 9, "Soy\u00a0Milk": 10}
    assert status.similar_names == [[names[1], names[2]]]
    put(ROOT / "Oat Milk" / "1.png", digit(0, 100))
    assert json.loads(run("evaluate", ROOT, "--home", home, "--json").stdout)["images"] == 1
    run("classes", "merge", names[2], names[1], "--home", home)
    run("classes", "rename", "Oat Milk", "Oat Milk", "--home", home)
    assert counts(onceseen.status(home)) == {"Oat Milk": 10, "Soy Milk": 19}


def test_one_class_has_no_accuracy(home, digits):
    said = run("learn", digits / "train" / "3", "--label", 3, "--home", home).stdout
    assert "no accuracy" in said
    assert "100" not in said.replace("-", " ").split("Version 1 knows")[1]
    status = onceseen.status(home)
    assert (status.accuracy, status.classes[0].accuracy, status.history[0].accuracy) == (None,) * 3
    scored = json.loads(run("evaluate", digits, "--home", home, "--json").stdout)
    assert (scored["images"], scored["final_accuracy"]) == (15, None)
    status = teach(home, sealed_digits("next", [4]))
    assert (status.accuracy is None, status.forgetting) == (False, None)


def twelve_bits(value, index):
    shades = np.asarray(Image.open(Path(f"train/{value}/{index}.png")).resize((200, 200)), "u2")
    return shades * 16 + np.random.default_rng(index).integers(0, 16, shades.shape, "u2")


@pytest.mark.parametrize("kind", ["u2", "f4"])
def test_a_home_keeps_the_range_and_its_nodes_use_it(kind, home, digits):
    shutil.copytree(digits / "train", "train")
    for value in (0, 1, 7):
        for index in range(12):
            frame = encoded(twelve_bits(value, index).astype(kind), "TIFF")
            put(ROOT / str(value) / f"{index}.tif", frame)
    assert "--pixel-range 0,4095" in run("learn", ROOT, "--home", "unset").stderr
    small = {"max_record_bytes": 30_000}
    run("learn", ROOT, "--home", home, "--pixel-range", "0,4095", **small)
    assert "range" not in run("learn", ROOT, "--home", home, **small).stderr
    manifest = json.loads((home / "models" / "versions" / "000001.json").read_text())
    assert manifest["preprocessing"]["pixel_range"] == [0, 4095]
    predict = onceseen.Predictor(home).predict
    frames = [twelve_bits(value, index) for value in (0, 1, 7) for index in range(20, 30)]
    answers = [predict(frame.astype(kind)).label for frame in frames]
    assert sum(a == b for a, b in zip(answers, sorted("017" * 10), strict=True)) > 21
    assert [predict((frame >> 4).astype("u1")).label for frame in frames] == answers
    with pytest.raises(OnceseenError, match="was made with pixel_range"):
        onceseen.learn(ROOT, home, pixel_range=(0, 1023))


def test_a_videos_frames_teach_and_are_never_held_out(home):
    for value in (0, 1):
        film(ROOT / str(value) / "take.mp4", range(20 * value, 20 * value + 20))
    for index in range(3):
        put(ROOT / "1" / f"{index}.png", digit(1, index))
    status = onceseen.learn(ROOT, home)
    assert [(c.images, c.probe_images) for c in status.classes] == [(20, 0), (23, 3)]
    assert onceseen.learn(ROOT, home).version == 1


def test_a_replay_keeps_each_video_on_one_side():
    for take in range(6):
        film(ROOT / "ab"[take % 2] / f"{take}.mp4", range(10 * take, 10 * take + 4 + take))
    with open_source(str(ROOT), Cutting(1), load_settings(), Workspace(Path("scratch"))) as source:
        records = [parse_record(each.record) for each in source.feed_for_seed(1).read(1000)]
    tests = [r.label for r in records if isinstance(r, LabelledImage) and r.split == "eval"]
    assert (tests.count("a") in (4, 6, 8), tests.count("b") in (5, 7, 9)) == (True, True)


def test_a_mistyped_tag_and_a_torn_photo_stop_no_caller(home):
    good, torn = with_mistyped_tag(), with_mistyped_tag()[:900]
    for name, data in {"a/1.jpg": good, "a/2.jpg": torn, "b/1.png": digit(0, 0)}.items():
        put(ROOT / name, data)
    assert onceseen.send(ROOT, "stream").images == 2
    records = [LabelledImage(data, "a").to_record() for data in (torn, good)]
    status = teach(home, records + digit_records(0, range(4)))
    assert (counts(status), status.records.unreadable) == ({"a": 1, "0": 4}, 1)
    assert len(predictions(ROOT, home, succeeds=False)) == 2
    for command, route in {"serve": "predict", "train": "v1/models/onceseen/predict"}.items():
        with server(command, "--home", home, log=Path("log")) as started:
            started.wait_for("Serving version|Waiting for images")
            url = f"{started.url}/{route}"
            answers = [httpx.post(url, content=data) for data in (good, torn)]
        assert (answers[0].json()["label"], answers[1].status_code) == ("a", 400)
