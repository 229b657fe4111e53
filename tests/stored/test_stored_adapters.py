import subprocess
from pathlib import Path

import pytest

import onceseen
from tests.support.photos import counts, teach
from tests.support.sightings import BLUE, KNOWN, lesson, swatch


@pytest.mark.parametrize("archive", sorted(Path(__file__).parent.glob("adapters-*.tar.xz")))
@pytest.mark.parametrize("method", ["pass", "il2a", "afc-po", "vae"])
def test_a_home_on_an_adapter_learns_on_and_keeps_its_classes(archive, method, monkeypatch):
    monkeypatch.delenv("ONCESEEN_ENCODER")
    subprocess.run(["tar", "-xf", archive], check=True)
    status = teach(home := Path("homes", method), lesson("green", KNOWN[2], range(8)))
    assert counts(status) == {"red": 8, "blue": 8, "green": 8}
    assert onceseen.Predictor(home).predict(swatch(BLUE, 100)).label == "blue"
