"""Swatches of colour, which even the tiny encoder tells apart, and ways to fill an inbox."""

from contextlib import closing

import numpy as np
from PIL import Image

from onceseen_protocol.records import LabelledImage
from onceseen_protocol.sightings import Sighting
from onceseen_protocol.streams.unknowns import Unknowns
from onceseen_trainer.home.home import Home
from onceseen_trainer.pipeline.settings import load_settings
from tests.support.photos import drain, encoded, teach

RED, BLUE = (235, 20, 90), (20, 60, 240)
KNOWN = [(red, green, 60) for red in (40, 80, 120) for green in (90, 130, 170)] + [(150,) * 3]


def swatch(colour, index):
    """Blotchy, so that no two are near-duplicates."""
    blotches = np.random.default_rng(index).integers(-20, 21, (6, 6, 3))
    small = Image.fromarray((blotches + colour).clip(0, 255).astype(np.uint8))
    return encoded(small.resize((96, 96), Image.Resampling.BICUBIC), "JPEG", quality=95)


def swatches(colour, count=8):
    return [swatch(colour, index) for index in range(count)]


def lesson(label, colour, indices, split="train", batch=None):
    return [LabelledImage(swatch(colour, i), label, split, batch).to_record() for i in indices]


def teach_colours(home):
    """The classes 0 to 9, in one version."""
    splits = {"train": range(30), "eval": range(100, 110)}.items()
    parts = (lesson(str(n), colour, i, s) for n, colour in enumerate(KNOWN) for s, i in splits)
    teach(home, [record for part in parts for record in part])
    return home


def send_sightings(stream, images, age=0):
    with closing(Unknowns(stream, load_settings()).writer()) as writer:
        writer.write(Sighting(image, "till-3", age).to_record() for image in images)


def sight(home, images, age=0, **settings):
    """As if a node had sent them, and a trainer had then run."""
    send_sightings(stream := str(home.parent / "unknowns"), images, age)
    return drain(home, unknowns=stream, **settings)


def groups(home):
    with Home(home) as opened:
        return opened.inbox.groups()


def traces(images, *folders):
    """How many of these files have left a piece of themselves in any file there."""
    contents = b"".join(p.read_bytes() for f in folders for p in f.rglob("*") if p.is_file())
    return sum(image[-200:-130] in contents for image in images)
