"""An inspection station, made from real photos: each photo is one part, seen again and again in a
loose fixture under changing light. A few sightings have a hairline scratch drawn on them."""

import numpy as np
from PIL import Image, ImageDraw

SIDE = 224
_FINE = 4 * SIDE


def _scratched(part, random):
    """Anywhere but the rim, at any angle, a tenth to a fifth of the side long, light or dark."""
    start, angle = random.uniform(0.2, 0.8, 2) * _FINE, random.uniform(0, 2 * np.pi)
    bends = angle + random.normal(0, 0.15, 4).cumsum()
    steps = random.uniform(0.1, 0.2) * _FINE / 4 * np.stack([np.cos(bends), np.sin(bends)], 1)
    points = [tuple(point) for point in (start, *(start + steps.cumsum(0)))]
    shade = 30 if part.convert("L").getpixel(tuple(map(int, points[2]))) > 128 else 225
    marked = part.copy()
    ImageDraw.Draw(marked, "RGBA").line(
        points, (shade, shade, shade, 200), int(random.integers(4, 8))
    )
    return marked


def _sighting(part, random):
    shift = tuple(random.uniform(-0.03, 0.03, 2) * _FINE)
    placed = part.rotate(random.uniform(-4, 4), Image.Resampling.BILINEAR, translate=shift)
    rim = _FINE // 14
    seen = placed.resize((SIDE, SIDE), box=(rim, rim, _FINE - rim, _FINE - rim))
    light = random.uniform(0.85, 1.15) * random.uniform(0.97, 1.03, 3)
    pixels = np.asarray(seen) * light + random.normal(0, 3, (SIDE, SIDE, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_station(folder, photos, seed, good=80, bad=8, tests=25):
    """Each part gives two classes, NAME-good and NAME-scratched. The test split is even."""
    random = np.random.default_rng(seed)
    for photo in photos:
        part = Image.open(photo).convert("RGB").resize((_FINE, _FINE))
        for split, counts in {"train": (good, bad), "test": (tests, tests)}.items():
            for state, count in zip(("good", "scratched"), counts, strict=True):
                (place := folder / split / f"{photo.parent.name}-{state}").mkdir(parents=True)
                for number in range(count):
                    shown = part if state == "good" else _scratched(part, random)
                    _sighting(shown, random).save(place / f"{number}.jpg", quality=92)
    return folder
