"""The images' install steps as plain processes, and what can be proved of a Jetson without one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.images import ROOT, Image
from tests.support.parts import plates, write_plates
from tests.support.photos import teach
from tests.support.processes import TOOLS, run

IMAGES = ROOT / "deploy" / "images"
UV = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_edge_tests_pass_in_the_jetson_image_with_the_oldest_onnx_runtime(
    deploy_tools_installed, learned_home, station, shared_folder, tmp_path
):
    (oldest,) = re.findall(r'"onnxruntime>=([\d.]+)"', (ROOT / "pyproject.toml").read_text())
    image = Image.read(IMAGES / "jetson.Dockerfile", tmp_path)
    wheels = image.copy_context() / "deploy" / "images"
    download = "-m", "pip", "download", "--no-deps", "--dest", wheels, f"onnxruntime=={oldest}"
    output(TOOLS / "python3.10", *download)
    programs = image.install(TOOLS)
    report = run("doctor", "--models", learned_home, program=[programs / "onceseen"]).stdout
    assert re.search(rf"Python 3\.10\..*numpy 1\.26\..*onnxruntime {oldest}\.0.*runs", report, re.S)
    teach(station, plates("a", [50], "rust"))
    photos = write_plates(Path("photos"), [900], "rust")
    said = run("predict", photos, "--home", station, program=[programs / "onceseen"]).stdout
    assert said.startswith("flawed: rust")

    # The tests publish versions, from an encoder that this run has exported.
    install = *UV, "pip", "install", "--python", programs / "python"
    helpers = "pytest hypothesis huggingface-hub jinja2 onnx safetensors scikit-learn av"
    output(*install, *helpers.split(), "tritonclient[http]", "numpy<2")
    output(*install, "--no-deps", "timm", "matplotlib")
    environment = os.environ | {"TEST_SHARED_FOLDER": str(shared_folder), "PYTHONPATH": ""}
    tests = "-m", "pytest", "tests/edge", "-p", "no:cacheprovider", "--basetemp", tmp_path / "tests"
    # These mostly wait, for timeouts and polls that no runtime changes.
    tests += "-k", "not (test_load.py or test_polling.py or test_bad_servers.py)"
    # These test a trainer and brokers as well, which a Jetson does not run.
    tests += (
        "--ignore",
        "tests/edge/test_feedback.py",
        "--ignore",
        "tests/edge/video/test_events.py",
    )
    assert " passed" in output(programs / "python", *tests, cwd=ROOT, env=environment)


def test_the_base_install_resolves_to_wheels_for_jetpack_6():
    jetpack = "--python-version", "3.10", "--python-platform", "aarch64-manylinux_2_35"
    command = *UV, "pip", "compile", ROOT / "pyproject.toml", "-", "--only-binary", ":all:"
    output(*command, *jetpack, "--output-file", "resolved.txt", input="numpy==1.26.4")
    names = re.findall(r"([\w-]+)==", Path("resolved.txt").read_text())
    assert {"onnxruntime", "obstore", "crc32c"} <= set(names)


def test_the_constraints_pin_everything_that_the_trainer_image_installs(tmp_path):
    pins = IMAGES / "constraints.txt"
    extras = "--extra", "trainer", "--extra", "heic", "--python-version", "3.12"
    resolved = tmp_path / "resolved.txt"
    output(*UV, "pip", "compile", ROOT / "pyproject.toml", *extras, "-c", pins, "-o", resolved)
    assert set(re.findall(r"^\S+==\S+", resolved.read_text(), re.M)) <= set(
        pins.read_text().split()
    )


@pytest.mark.parametrize("name", ["trainer", "edge", "jetson"])
def test_no_image_runs_as_root(name, tmp_path):
    assert Image.read(IMAGES / f"{name}.Dockerfile", tmp_path).all("USER") == ["10001"]
