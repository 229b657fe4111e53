import subprocess
from pathlib import Path

import onceseen
from onceseen_protocol.tokens import Tokens
from tests.support.photos import counts, digit


def test_tokens_and_an_export_of_lessons_open():
    subprocess.run(["tar", "-xf", Path(__file__).with_name("chain-1.tar.xz")], check=True)
    grant = Tokens(Path("tokens.json")).find(Path("secret").read_bytes())
    assert (grant.name, grant.scope, grant.models) == ("till", "teach", ("shop",))
    assert counts(onceseen.combine("shop.zip", "home")) == {"0": 20, "1": 20, "4": 20}
    assert [each.undoable for each in onceseen.lessons("home")] == [False, True]
    assert onceseen.Predictor("home").predict(digit(4, 0)).label == "4"
