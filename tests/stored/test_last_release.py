"""Against the last release's own code, from `git archive COMMIT cli edge protocol trainer`."""

import os
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import httpx
import pytest

import onceseen
from onceseen_trainer.home.home import Home
from tests.support.commands import call
from tests.support.photos import answers, counts, digit, sealed_digits, submit, teach, write
from tests.support.processes import ONCESEEN, run, server, wait_until

_COMMANDS = """
import shlex, sys
import onceseen
from onceseen.commands import app
assert not hasattr(onceseen, "lessons")
for line in sys.argv[1:]:
    app([*shlex.split(line), "--home", "home"], standalone_mode=False)
"""


@pytest.fixture
def released(tmp_path):
    """The start of a command line that runs it."""
    archive = Path(__file__).with_name("release-29ae7b3.tar.xz")
    subprocess.run(["tar", "-xf", archive], check=True)
    folders = (str(tmp_path / name) for name in ("cli", "edge", "protocol", "trainer"))
    return ["env", f"PYTHONPATH={os.pathsep.join(folders)}"]


def labels_of_first_images(home):
    with Home(home) as opened:
        found = [opened.images.find(sha256(digit(value, 0)).digest()) for value in range(5)]
    return [row and row.label for row in found]


def test_its_home_opens_with_all_its_history_which_becomes_the_base(home, released):
    write("first", sealed_digits("a", [0, 1]) + sealed_digits("b", [2]) + sealed_digits("c", [3]))
    write("second", sealed_digits("d", [4]))
    lines = ["train --once --from first", "rollback", "classes rename 2 two", "classes forget 1"]
    run(*lines, "train --once --from second", program=[*released, sys.executable, "-c", _COMMANDS])
    before = answers(home)
    assert counts(onceseen.status(home)) == {"0": 20, "two": 20, "4": 20}
    listed = [(each.classes, each.undoable) for each in onceseen.lessons(home)]
    assert listed == [({"0": 20}, False), ({"two": 20}, False), ({"4": 20}, False)]
    assert "part of the base" in call("lessons undo 1", home)

    teach(home, sealed_digits("e", [5]), keep_versions=20)
    onceseen.undo(onceseen.lessons(home)[-1].id, home)
    # What is unknown may differ, as that release had another familiarity.
    assert [each[:2] for each in answers(home)] == [each[:2] for each in before]
    Path("4.png").write_bytes(digit(4, 0))
    assert counts(onceseen.unlearn("4.png", home))["4"] == 19
    for version, labels in {
        3: ["0", "1", "2", "3", None],
        7: ["0", None, "two", None, "4"],
        5: ["0", "1", "two", None, None],
        1: ["0", "1", None, None, None],
    }.items():
        submit(home, "rollback", version)
        assert labels_of_first_images(home) == labels
        assert set(counts(onceseen.status(home))) == set(labels) - {None}


def test_its_node_goes_on_following_the_store(home, released, tmp_path):
    teach(home, sealed_digits("a", [0, 1]) + sealed_digits("b", [2]) + sealed_digits("c", [3]))
    program = [*released, *ONCESEEN]
    with server("serve", "--home", home, log=tmp_path / "log", program=program) as node:
        for line in ("classes set 3 sku=1", "lessons undo 2", "classes pause 0"):
            call(line, home)
            wanted = onceseen.Predictor(home).predict(digit(3, 120))

            def answer(version=wanted.version):
                found = httpx.post(f"{node.url}/predict", content=digit(3, 120)).json()
                return found.get("version") == version and found

            found = wait_until(answer)
            assert (found["label"], found["confidence"]) == (wanted.label, wanted.confidence)
            assert "class_id" not in found


@pytest.mark.parametrize(("fixture", "format"), [("trays", 2), ("station", 3)])
def test_its_node_refuses_a_model_of_a_later_task(fixture, format, released, request, tiny_dinov2):
    Path("photo.png").write_bytes(digit(0, 0))
    program = [*released, *ONCESEEN]
    refusal = run(
        "predict",
        "photo.png",
        "--home",
        request.getfixturevalue(fixture),
        succeeds=False,
        program=program,
    ).stderr
    assert f"has format {format}, and this Onceseen reads up to 1. Upgrade Onceseen." in refusal
