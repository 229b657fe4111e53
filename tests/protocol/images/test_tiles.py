"""Cutting a part into tiles, and saying where in it a heat map is hot."""

import numpy as np
import pytest
from PIL import Image

from onceseen_protocol.images import Preprocessing
from onceseen_protocol.images.heat import Region, as_data_url, regions_in, with_heat
from onceseen_protocol.images.views import MOST_TILES, stitched, views_of
from onceseen_protocol.sightings import snapshot


def tiled(tiles=1, crop=None):
    return Preprocessing(width=224, height=224, fit="tile", tiles=tiles, crop=crop)


def whole(pixels, how):
    views = views_of(pixels, how)
    return stitched([view.pixels for view in views], [view.framing for view in views]), len(views)


@pytest.mark.parametrize(
    ("size", "tiles", "count", "seen"),
    [
        ((500, 1260), 1, 3, (224, 560)),
        ((1260, 500), 1, 3, (560, 224)),
        ((310, 300), 1, 1, (224, 224)),
        ((1600, 1200), 2, 6, (602, 448)),
        ((3, 2), 1, 2, (336, 224)),
        ((9000, 10), 1, MOST_TILES, (224 * MOST_TILES, 224)),
    ],
)
def test_the_tiles_cover_a_picture_in_its_own_shape(size, tiles, count, seen):
    ramp = np.zeros((*size[::-1], 3), np.uint8)
    ramp[..., 0], ramp[..., 1] = np.linspace(0, 255, size[0]), np.linspace(0, 255, size[1])[:, None]
    pixels, found = whole(ramp, tiled(tiles))
    assert found == count
    np.testing.assert_array_equal(pixels, Image.fromarray(ramp).resize(seen))


def test_a_sighting_gives_the_tiles_of_its_photo():
    pixels = np.random.default_rng(0).integers(0, 256, (30, 150, 3), np.uint8)
    pixels, how = np.asarray(Image.fromarray(pixels).resize((4000, 800))), tiled(2, (0.1, 0, 1, 1))
    own, other = whole(pixels, how)[0], whole(snapshot(pixels, how), how.uncropped)[0]
    assert np.abs(own.astype(int) - other).mean() < 2


def test_regions_and_the_heat_map_lie_in_the_upright_image():
    heat, crop = np.full((10, 20), 0.5), (0.5, 0, 1, 0.5)
    heat[1, 2], heat[2, 3], heat[8, 18] = 1.2, 3, 1.1
    assert regions_in(heat, crop) == [
        Region((0.55, 0.05, 0.6, 0.15), 3),
        Region((0.95, 0.4, 0.975, 0.45), 1.1),
    ]
    drawn = np.asarray(with_heat(Image.new("RGB", (400, 200)), as_data_url(heat, crop)))
    assert drawn[25, 235, 0] > 100 > drawn[25, 235, 1]
    assert not drawn[:, :200].any()
