"""Installs outside the checkout."""

import json
import shutil
import site
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.photos import digit
from tests.support.processes import error_line, predictions, run, server

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]


def call(*command):
    subprocess.run(list(map(str, command)), check=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed afresh, so that the test sees edits too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("cli", "edge", "protocol", "trainer"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        call(*git, *step)
    return folder


def installed(folder, *requirements):
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    call(
        *UV,
        "pip",
        "install",
        "--system-certs",
        "--python",
        folder / "bin" / "python",
        *requirements,
    )
    return [folder / "bin" / "onceseen"]


def test_the_base_wheel_serves_without_torch(repository, learned_home, digits, tmp_path):
    call(*UV, "build", "--system-certs", repository, "--out-dir", tmp_path / "dist")
    program = installed(tmp_path / "venv", *tmp_path.glob("dist/*.whl"))
    assert not any(tmp_path.glob("venv/lib/*/site-packages/torch*"))

    with server("serve", "--home", learned_home, log=tmp_path / "log", program=program) as node:
        node.wait_for("Serving version 5")
        assert httpx.post(f"{node.url}/predict", content=digit(7, 0)).json()["label"] == "7"
    assert "550 images" in run("send", digits, "--to", "inbox", program=program).stdout
    assert "150 photos" in run("evaluate", digits, "--home", learned_home, program=program).stdout
    assert "551 records" in run("record", "--from", "inbox", "--to", "a", program=program).stdout
    assert "onceseen[trainer]" in error_line("learn", digits, program=program)


def test_an_install_from_a_git_url_learns_and_takes_a_plugin(repository, digits, tmp_path):
    plugin = shutil.copytree(ROOT / "examples" / "plugin", tmp_path / "plugin")
    program = installed(tmp_path / "venv", "--no-deps", f"git+{repository.as_uri()}", plugin)
    # Borrowing the dependencies saves gigabytes. It does not bring in the editable checkout.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    run("send", digits, "--to", "topic", program=program)
    flags = "--from", "topic", "--once", "--method", "diagonal"
    run("train", *flags, program=program, cache_dir=tmp_path / "cache")
    photo = digits / "train" / "7" / "0.png"
    assert predictions(photo, "onceseen-home", program=program)[0]["label"] == "7"
    assert "needs that package installed" in error_line("learn", digits)

    flags = "--out", "results", "--tasks", 2, "--method", "prototype,diagonal"
    run("replay", digits, *flags, program=program)
    assert "<svg" in Path("results/report.html").read_text()
    runs = json.loads(Path("results/results.json").read_text())["runs"]
    assert {each["method"] for each in runs if each["final_accuracy"] > 0.4} == {
        "prototype",
        "diagonal",
    }
