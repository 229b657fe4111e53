"""Usage: python -m tests.stored.make_flaws FORMAT

As `make`, for a home that inspects parts. Its store has manifests of format 3."""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.support.encoder import write_tiny_dinov2
from tests.support.parts import plates
from tests.support.photos import teach

archive = Path(__file__).with_name(f"flaws-{sys.argv[1]}").absolute()
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    records = plates("a", range(10)) + plates("b", [100], "rust", split="eval")
    records += plates("c", [50], "rust")
    teach(Path("home"), records, task="flaws", encoder=f"./{write_tiny_dinov2(Path('encoder'))}")
    Path("home/signing-key.pem").unlink()
    Path("home/public-key.pem").unlink()
    shutil.make_archive(str(archive), "xztar", base_dir="home")
