import subprocess
from pathlib import Path

import pytest

import onceseen
from tests.support.parts import labels, plates
from tests.support.photos import counts, teach


@pytest.mark.parametrize("archive", sorted(Path(__file__).parent.glob("flaws-*.tar.xz")))
def test_a_home_of_flaws_serves_learns_on_and_undoes(archive, home, monkeypatch):
    monkeypatch.delenv("ONCESEEN_ENCODER")
    subprocess.run(["tar", "-xf", archive], check=True)
    assert labels(home, "rust") == {"rust"}
    assert teach(home, plates("d", [9, 10])).missed == 0
    assert counts(onceseen.undo(3, home)) == {"good": 11}
    assert labels(home, "rust") == {"unknown"}
