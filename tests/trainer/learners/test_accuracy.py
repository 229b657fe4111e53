"""Floors on real digits. A method that only knew its last task would get a third."""

import numpy as np
import pytest

from tests.support.lessons import ADAPTERS, Pupil, name_of

YARDSTICKS = "bic", "wa", "ucir", "podnet", "der", "gdumb", "remind"


@pytest.fixture
def final_accuracy(data):
    with np.load(data / "mnist.npz") as file:
        mnist = dict(file)

    def digits(split, values, count):
        targets = mnist[f"y_{split}"].astype(np.int64)
        rows = np.concatenate([np.flatnonzero(targets == value)[:count] for value in values])
        return mnist[f"x_{split}"][rows, ::2, ::2, None].repeat(3, 3), targets[rows]

    def measure(settings):
        pupil = Pupil(**settings, image_size=14, batch_size=32)
        for values in ([0, 1], [2, 3], [4, 5]):
            pupil.learn_these(*digits("train", values, 400))
        pixels, targets = digits("test", range(6), 100)
        return (pupil.scores(pixels).argmax(1) == targets).mean()

    return measure


@pytest.mark.parametrize(
    ("settings", "floor"),
    [
        ({"method": "pass"}, 0.75),
        ({"method": "il2a"}, 0.75),
        ({"method": "afc-po"}, 0.65),
        ({"method": "afc-po", "variant": "paper"}, 0.38),
        ({"method": "vae", "epochs": 10}, 0.75),
        ({"method": "pass", "variant": "paper"}, 0.42),
        ({"method": "il2a", "variant": "paper"}, 0.42),
        ({"method": "vae", "variant": "paper", "epochs": 15}, 0.65),
        *(({"method": name, "exemplars": 120}, 0.65) for name in YARDSTICKS),
        *((settings, 0.72) for settings in ADAPTERS),
        ({"method": "adam-nscl"}, 0.7),
        ({"method": "lwm"}, 0.6),
        ({"method": "r-dfcil", "backbone": "small-cnn"}, 0.39),
        ({"method": "icarl", "exemplars": 120}, 0.75),
        ({"method": "carry"}, 0.75),
        ({"method": "ssre"}, 0.75),
        ({"method": "sdc"}, 0.75),
        ({"method": "efc"}, 0.75),
        ({"method": "fusion"}, 0.75),
        ({"method": "fetril"}, 0.7),
        ({"method": "fecam"}, 0.7),
        ({"method": "acil"}, 0.75),
        ({"method": "ranpac"}, 0.75),
        ({"method": "dgr", "epochs": 15}, 0.6),
        ({"method": "abd", "backbone": "small-cnn"}, 0.39),
    ],
    ids=lambda value: name_of(value) if isinstance(value, dict) else "",
)
def test_a_method_keeps_old_classes(final_accuracy, settings, floor):
    assert final_accuracy(settings) > floor


def test_fine_tuning_keeps_none(final_accuracy):
    assert 0.3 < final_accuracy({"method": "finetune"}) < 0.36
