import os
import pty
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from PIL import Image

from onceseen.demo import photos
from tests.support.commands import call
from tests.support.photos import digit
from tests.support.processes import ONCESEEN, environment, run

STORY = (
    r"Version 1 calls the cat 'Cat' and the cup 'Cup'.*"
    r"Version 2 calls the rocket 'Banana'.*"
    r"Version 4 calls the rocket 'unknown' and the coins 'Coins'.*"
    r"calls 10 of them unknown.*Version 5 calls the flower 'Flower'.*and 0 other photos"
)


def read_until(terminal, words):
    printed = b""
    # The terminal fails when the demo has ended.
    with suppress(OSError):
        while words.encode() not in printed:
            printed += os.read(terminal, 4096)
    return re.sub(r"\x1b\[[\d;?]*\w", "", printed.decode())


@pytest.mark.slow
def test_in_a_terminal_it_tells_its_story_and_keeps_the_console_open_until_ctrl_c(tmp_path):
    (scratch := tmp_path / "temporary").mkdir()
    env = environment(encoder="facebook/dinov2-small") | {"TMPDIR": str(scratch)}
    terminal, its_end = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], its_end)
    # Tests that run in the background ignore Ctrl-C, and the demo would inherit that.
    command = ["env", "--default-signal=INT", *ONCESEEN, "demo"]
    with subprocess.Popen(command, env=env, start_new_session=True, **streams) as demo:
        os.close(its_end)
        try:
            printed = read_until(terminal, "Ctrl-C")
            assert re.search(STORY, printed, re.S), printed
            console = re.search(r"Console +(\S+)", printed)[1]
            assert httpx.get(console, follow_redirects=True).is_success
            assert httpx.get(f"{console}/v1/models/onceseen/status").json()["sightings"] >= 10
            flower = Path(re.search(r"to try are in (\S+)", printed)[1], "flower.jpg").read_bytes()
            node = re.search(r"Node +(\S+)", printed)[1]
            assert httpx.post(node, content=flower, timeout=60).json()["label"] == "Flower"
        finally:
            os.killpg(demo.pid, signal.SIGINT)
    os.close(terminal)
    assert demo.returncode == 0
    assert not list(scratch.glob("onceseen-demo-*"))
    with pytest.raises(httpx.ConnectError):
        httpx.get(console)


@pytest.mark.slow
def test_in_a_script_it_learns_a_folder_and_ends_by_itself():
    for number in range(3):
        (folder := Path("photos", str(number))).mkdir(parents=True)
        for index in range(8):
            (folder / f"{index}.png").write_bytes(digit(number, index))
    printed = run("demo", "photos", home="mine", publish_to="published").stdout
    rows = [line.split()[:3] for line in printed.splitlines() if ".png is" in line]
    assert rows == [["1", "1", "8"], ["2", "2", "16"], ["3", "3", "24"]]
    assert "The demo ends here" in printed
    assert [path.name for path in Path().iterdir()] == ["photos"]


@pytest.mark.parametrize(
    ("task", "answers"), [("objects", r"finds \d+ Coin, \d+ Cup"), ("flaws", r"A chip .*score \d")]
)
def test_a_picture_is_written_and_the_users_own_places_are_left_alone(tiny_dinov2, task, answers):
    printed = run("demo", "--task", task, encoder=tiny_dinov2, home="mine", publish_to="far").stdout
    assert re.search(answers, printed), printed
    (written,) = Path().iterdir()
    assert str(written.absolute()) in printed
    with Image.open(written) as picture:
        assert picture.width > 2 * picture.height


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--task colours", "Choose classes, objects or flaws"),
        ("photos --task flaws", "onceseen learn FOLDER --task flaws"),
        ("--task flaws --stay", "no console"),
        ("--out a.jpg", "Only --task objects"),
        ("--task objects --out a.png", "such as demo.jpg"),
        ("--task objects --out nowhere/a.jpg", "no folder nowhere"),
        ("nowhere", "nowhere"),
    ],
)
def test_a_slip_is_named_before_any_work(line, words):
    assert re.fullmatch(f"Error: .*{words}.*", call(f"demo {line}"))


def test_a_missing_package_of_photos_is_named(monkeypatch):
    monkeypatch.setattr(photos, "find_spec", lambda _: None)
    assert "pip install --upgrade scikit-image" in call("demo --task flaws")
