"""An edge node on aarch64, under emulation."""

import json
import os
import re

import httpx
import pytest

import onceseen
from tests.support.images import ROOT
from tests.support.processes import run, server
from tests.targets.emulation import install, make_python
from tests.targets.installing import output


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return make_python(tmp_path_factory.mktemp("arm"))


def test_an_int8_model_from_x86_gives_the_same_labels(python, shop, tmp_path):
    program = [python, "-m", "onceseen"]
    checks = json.loads(run("doctor", "--models", "none", "--json", program=program).stdout)
    print(versions := checks["checks"][0]["detail"])
    assert "on Linux aarch64" in versions

    with server("serve", "--home", shop.home, log=tmp_path / "log", program=program) as node:
        node.wait_for("Serving version", seconds=600)
        files = (photo.read_bytes() for photo in shop.photos)
        on_arm = [httpx.post(f"{node.url}/predict", content=f, timeout=600).json() for f in files]
    predictor = onceseen.Predictor(shop.home)
    pairs = list(zip(on_arm, map(predictor.predict, shop.photos), strict=True))
    labels = sum(arm["label"] == x86.label for arm, x86 in pairs)
    verdicts = sum(arm["unknown"] == x86.unknown for arm, x86 in pairs)
    gap = max(abs(arm["confidence"] - x86.confidence) for arm, x86 in pairs)
    print(f"Of {len(pairs)} photos, {labels} have the same label, and {verdicts} the same verdict.")
    print(f"On x86, {sum(x86.unknown for _, x86 in pairs)} of them are unknown.")
    print(f"Confidences differ by at most {gap:.3f}.")
    for arm, x86 in pairs:
        if (arm["label"], arm["unknown"]) != (x86.label, x86.unknown):
            print(arm, x86, sep="\n")
    assert labels == len(pairs)


def test_the_edge_tests_pass(python, learned_home, shared_folder, tmp_path):
    # The tests publish versions, from the encoder that `learned_home` has exported on x86.
    helpers = "pytest hypothesis huggingface-hub jinja2 onnx safetensors scikit-learn av"
    install(python, *helpers.split(), "tritonclient[http]")
    install(python, "--no-deps", "timm", "matplotlib")
    environment = os.environ | {"TEST_SHARED_FOLDER": str(shared_folder), "PYTHONPATH": ""}
    tests = "-m", "pytest", "tests/edge", "-p", "no:cacheprovider", "--basetemp", tmp_path / "tests"
    # These test a trainer and brokers as well, which a Jetson does not run.
    for name in ("test_feedback.py", "video/test_events.py"):
        tests += "--ignore", f"tests/edge/{name}"
    # The next test has what holds of this one on ARM.
    same_bits = "test_an_embedding_is_the_same_bits_alone_and_under_load"
    tests += "--deselect", f"tests/edge/http/test_load.py::{same_bits}"
    report = output(python, *tests, cwd=ROOT, env=environment)
    print(re.findall(r"= (\d+ passed.*) in ", report)[-1])


def test_a_busy_node_differs_from_an_idle_one_only_by_rounding(python, learned_home, digits):
    """A busy node gives each image one thread. On ARM, that changes a float network's last bits."""
    onceseen.export("model.onnx", home=learned_home)
    script = """
import sys, numpy, PIL.Image
from onceseen_protocol.models.providers import open_session
pixels = numpy.asarray(PIL.Image.open(sys.argv[1]).convert("RGB").resize((32, 32)))[None]
busy, idle = (open_session("model.onnx", n).run(["embedding"], {"pixels": pixels}) for n in (1, 2))
print(numpy.abs(busy[0] - idle[0]).max())
"""
    gap = float(output(python, "-c", script, digits / "test" / "7" / "100.png"))
    print(f"Embeddings on one thread and on two differ by at most {gap:.0e}.")
    assert gap < 1e-6
