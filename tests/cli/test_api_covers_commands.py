"""Whatever the command line does, Python can."""

from typer.main import get_command

import onceseen
from onceseen.commands import app

# The commands that Python knows by another name.
FUNCTIONS = {
    "predict": "Predictor",
    "lessons list": "lessons",
    "classes list": "status",
    "classes set": "set_metadata",
    "tokens create": "create_token",
    "tokens list": "tokens",
    "tokens revoke": "revoke_token",
    "inbox list": "inbox",
    "inbox save": "inbox_images",
    "inbox name": "inbox_name",
    "inbox confirm": "inbox_name",
    "inbox dismiss": "inbox_dismiss",
}


def commands_in(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_in(command, f"{name} ")
        else:
            yield prefix + name


def test_every_command_but_the_demo_has_a_public_function():
    functions = {FUNCTIONS.get(name, name.split()[-1]) for name in commands_in(get_command(app))}
    assert functions - set(onceseen.__all__) == {"demo"}


def test_a_week_of_work_from_python(digits, home):
    assert onceseen.send(digits, "topic", classes_per_batch=5).images == 550
    onceseen.record("topic", "copy")
    assert onceseen.train("copy", home, once=True, probe_images=15).version == 2
    assert onceseen.evaluate(digits, home=home).images == 150
    onceseen.rename(7, "seven", home)
    onceseen.set_metadata("seven", {"code": 4030}, home)
    answer = onceseen.Predictor(home).predict(digits / "train" / "7" / "0.png")
    assert (answer.label, answer.metadata) == ("seven", {"code": "4030"})
    assert "seven" not in {known.name for known in onceseen.rollback(2, home).classes}
    assert onceseen.export("model.onnx", home=home)[0].stat().st_size > 10_000
    assert "prototype" in onceseen.methods()
