import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

import onceseen
from onceseen.api.using import loaded_follower
from onceseen_trainer.pipeline.settings import TrainerSettings, load_settings


class Shop(NamedTuple):
    home: Path
    photos: list[Path]


@pytest.fixture(scope="session")
def shop(data, tmp_path_factory, _test_settings):
    """The default encoder with all 81 groceries, so that many answers are close calls."""
    folder = tmp_path_factory.mktemp("shop")
    products = sorted((data / "grocery" / "train").iterdir())
    for product in products:
        (taught := folder / "taught" / product.name).mkdir(parents=True)
        for photo in sorted(product.iterdir())[:5]:
            shutil.copy(photo, taught)
    onceseen.learn(folder / "taught", folder / "home", encoder=TrainerSettings().encoder)
    manifest = loaded_follower(load_settings(home=folder / "home")).model.manifest
    assert manifest.encoder.variants[0].precision == "int8", "a node on a CPU runs the first"
    photos = [min((data / "grocery" / "test" / each.name).iterdir()) for each in products[::3]]
    return Shop(folder / "home", photos)
