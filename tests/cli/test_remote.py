"""The commands that change a home do the same through its trainer's address."""

import shutil
from pathlib import Path

import onceseen
from onceseen_trainer.home.commands import Command
from onceseen_trainer.service.api.shapes import ACTIONS
from tests.support.commands import call
from tests.support.photos import counts
from tests.support.processes import error_line, server
from tests.support.sightings import BLUE, RED, sight, swatches

A_DAY = """
    learn red --label Red
    lessons relabel 2 Red=Pink
    classes rename Pink Rose
    classes set Rose sku=7
    classes alias Rose Rosa
    classes alias Rose Rosa --remove
    classes pause 3
    classes resume 3
    classes merge 8 9
    classes forget 0 --purge
    classes forget Rows
    unlearn red/0.jpg
    unlearn red
    inbox save 1 --out look
    inbox name look Blue
    keep 11
    keep 11 --undo
    promote 11
    lessons undo --source inbox
    rollback
    accept
    discard
    retry
    combine nowhere
    classes list
"""


def test_every_action_has_a_route():
    actions = set()
    for kind in Command.model_json_schema()["properties"]["action"]["anyOf"]:
        actions.update(kind.get("enum") or [kind["const"]])
    assert actions - ACTIONS.keys() == {"name", "unlearn", "upgrade", "combine", "recalibrate"}


def test_a_day_of_commands_says_and_does_the_same_from_afar(colours_home, tmp_path, monkeypatch):
    Path("red").mkdir()
    for number, photo in enumerate(swatches(RED, 4)):
        Path("red", f"{number}.jpg").write_bytes(photo)
    sight(near := shutil.copytree(colours_home, tmp_path / "near"), swatches(BLUE))
    token = onceseen.create_token("anna", "manage", far := shutil.copytree(near, "far"))
    with server("train", "--home", far, log=Path("log")) as trainer:
        assert "ONCESEEN_TRAINER_TOKEN" in error_line("status", "--trainer", trainer.url)
        for line in A_DAY.strip().splitlines():
            here = call(line, near)
            with monkeypatch.context() as patch:
                patch.setenv("ONCESEEN_TRAINER_TOKEN", token)
                patch.delenv("ONCESEEN_ENCODER")
                there = call(f"{line} --trainer {trainer.url}/models/onceseen")
            assert there == here, line
        monkeypatch.setenv("ONCESEEN_TRAINER", trainer.url)
        assert "Version 1 knows 1 class" in call("learn red --label Red", "elsewhere")
        assert "only one of" in call(f"status --trainer {trainer.url}", near)
        given = {"trainer": trainer.url, "trainer_token": token}
        assert counts(onceseen.status(**given)) == counts(onceseen.status(near))
        assert [each.author for each in onceseen.lessons(**given)] == [None, "anna"]
        assert onceseen.lessons(near)[1].author.startswith("user:")
        onceseen.create_token("till", "teach", only="a", **given)
        onceseen.revoke_token("anna", **given)
    assert [each.name for each in onceseen.tokens(far)] == ["till"]
    assert not any(Path(far, "scratch").iterdir())
