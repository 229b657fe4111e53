"""Usage: python -m tests.stored.make FORMAT

Run it once for each new format, and never for an old one: these files stand for what users have."""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import timm
import torch

import onceseen
from tests.support.photos import counts, digit, drain, sealed_digits, write
from tests.support.processes import run

DENSE = {"backbone": "dense", "image_size": 8, "grey": True, "epochs": 20}

archive = Path(__file__).with_name(f"format-{sys.argv[1]}").absolute()
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    torch.manual_seed(0)
    shape = {"img_size": 16, "patch_size": 16, "depth": 1, "embed_dim": 32, "num_heads": 1}
    network = timm.create_model("test_vit", num_classes=0, global_pool="avg", **shape)
    network.pretrained_cfg |= {"input_size": (3, 16, 16)}
    timm.models.save_for_hf(network, "encoder", model_args=shape, safe_serialization=True)
    write("queue", sealed_digits("a", [0, 1], test=range(100, 105)) + sealed_digits("b", [2]))
    run("record", "--from", "queue", "--to", "recording")
    expected = {}
    for home, settings in {"prototype": {"encoder": "./encoder"}, "pass": DENSE}.items():
        status = drain(Path(home), "recording", method=home, **settings)
        predictor = onceseen.Predictor(home)
        labels = [predictor.predict(digit(v, 120)).label for v in range(10)]
        expected[home] = {"counts": counts(status), "labels": labels}
        write(f"{home}/stream", sealed_digits("waiting", [3]))
        # A private key has no place in a repository.
        Path(home, "signing-key.pem").unlink(missing_ok=True)
        for key in Path(home).glob("public-key.pem"):
            key.rename(f"{home}.pem")
    Path("expected.json").write_text(json.dumps(expected))
    for scaffold in ("encoder", "queue"):
        shutil.rmtree(scaffold)
    shutil.make_archive(str(archive), "xztar")
