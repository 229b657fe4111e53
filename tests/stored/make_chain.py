"""Usage: python -m tests.stored.make_chain

Run it once for each new format of the tokens or of an export, and never for an old one."""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import onceseen
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.site import write_site
from tests.support.onnx_encoders import write_encoder
from tests.support.photos import sealed_digits, teach

archive = Path(__file__).with_name("chain-1").absolute()
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    encoder, home = write_encoder(Path("own.onnx"), side=8, width=16), Path("home")
    teach(home, sealed_digits("a", [0, 1]), undo_days=0, **encoder)
    teach(home, sealed_digits("b", [4]), undo_days=90)
    Path("kept").mkdir()
    with Home(home) as opened:
        write_site(opened, Path("kept/shop.zip"), with_encoder=True)
    # It opens nothing: the home is gone.
    Path("kept/secret").write_text(onceseen.create_token("till", "teach", home, only="shop"))
    shutil.copy(home / "tokens.json", "kept")
    shutil.make_archive(str(archive), "xztar", "kept")
