import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import onceseen
from tests.support.manual import example
from tests.support.photos import digit, digit_records, encoded, noise, seal, sealed_digits, teach
from tests.support.processes import error_line, run

ODD_NAME = 'crème "brûlée"\nnext'


def test_the_manuals_script_gets_the_nodes_answers(home):
    records = [*sealed_digits("a", [0, 1], test=range(100, 115)), seal("a")]
    teach(home, [*records, *digit_records(7, range(20), label=ODD_NAME)], crop="0,0.1,1,1")
    run("export", "--home", home, "--out", "model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    script, predictor = example("clients", "python", -1), onceseen.Predictor(home)
    assert len(script.splitlines()) <= 10
    verdicts = set()
    for photo in (digit(7, 0), digit(0, 100), encoded(noise(0, 500), "JPEG")):
        Path("photo.jpg").write_bytes(photo)
        printed = subprocess.check_output([sys.executable, "-c", script, "photo.jpg"], text=True)
        label, confidence, unknown = printed.rsplit(maxsplit=2)
        answer = predictor.predict(photo)
        assert (label, unknown) == (answer.label, str(answer.unknown))
        assert float(confidence) == pytest.approx(answer.confidence, abs=1e-4)
        verdicts.add(answer.unknown)
    assert verdicts == {True, False}


def test_a_triton_repository_describes_its_file_and_moves_on_with_the_version(learned_home):
    for version in (4, 5, 5):
        run("export", "--home", learned_home, "--triton", "models", "--pin-version", version)
    folder = Path("models/onceseen")
    assert {path.name for path in folder.iterdir()} == {"4", "5", "config.pbtxt", "labels.txt"}
    session = onnxruntime.InferenceSession(folder / "5" / "model.onnx")
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    assert (folder / "labels.txt").read_text().splitlines() == labels == list("0123456789")
    config = (folder / "config.pbtxt").read_text()
    assert "versions: 5 " in config
    described = dict(re.findall(r'put \{ name: "(\w+)".*dims: (\[.*\])', config))
    outputs = session.run(None, {"pixels": np.zeros((3, 32, 32, 3), np.uint8)})
    for tensor, value in zip(session.get_outputs(), outputs, strict=True):
        assert json.loads(described[tensor.name]) == [-1, *value.shape[1:]]


def test_mistakes(learned_home):
    assert "--out" in error_line("export", "--home", learned_home)
    arguments = "export", "--out", "model.onnx", "--precision", "int4"
    assert "encoder in float32" in error_line(*arguments, "--home", learned_home)
    assert "onceseen learn" in error_line(*arguments)
