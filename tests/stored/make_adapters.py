"""Usage: python -m tests.stored.make_adapters FORMAT

As `make`, for a home of each method on an adapter."""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.support.encoder import write_tiny_encoder
from tests.support.lessons import ADAPTERS
from tests.support.photos import teach
from tests.support.sightings import BLUE, RED, lesson

archive = Path(__file__).with_name(f"adapters-{sys.argv[1]}").absolute()
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    encoder = f"./{write_tiny_encoder(Path('encoder'))}"
    for settings in ADAPTERS:
        home = Path("homes", settings["method"])
        records = lesson("red", RED, range(8)) + lesson("blue", BLUE, range(8))
        teach(home, records, encoder=encoder, **settings)
        for key in home.glob("*.pem"):
            key.unlink()
    shutil.make_archive(str(archive), "xztar", base_dir="homes")
