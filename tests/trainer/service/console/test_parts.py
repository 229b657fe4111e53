"""Trying parts, and deciding on those that were flagged, in a real browser."""

from pathlib import Path

import numpy as np
from playwright.sync_api import expect

import onceseen
from tests.support.parts import plate, plates
from tests.support.photos import counts, teach
from tests.support.processes import server, wait_until
from tests.support.sightings import send_sightings
from tests.trainer.service.console.browsing import NAME, click, console, files


def test_a_heat_map_lies_over_the_photo_and_one_click_is_one_lesson(browser, station):
    teach(station, plates("a", [50], "rust", NAME))
    with (
        server("train", "--home", station, log=Path("log"), unknowns="unknowns") as trainer,
        console(browser, trainer) as page,
    ):
        send_sightings("unknowns", [plate(60, mark)[0] for mark in ("rust", None)])
        cards = page.locator("#groups form")
        for left, label in {2: NAME, 1: "good"}.items():
            expect(cards).to_have_count(left)
            click(cards.first, f"This is {label}")
        expect(page.get_by_text("Nothing to name")).to_be_visible()
        wait_until(lambda: counts(onceseen.status(station)) == {"good": 25, NAME: 2})
        assert len(onceseen.lessons(station)) == 4

        page.get_by_role("link", name="Try").click()
        long = plate(900, "rust", size=(224, 700))[0]
        page.locator("#try-page [type=file]").set_input_files(files({"a.jpg": long}))
        expect(page.locator("#verdict h2")).to_have_text(f"Flawed: {NAME}")
        page.wait_for_function(
            "() => [...document.querySelectorAll('#verdict img')].every(i => i.naturalWidth)"
        )
        photo, heat = (
            [*each.bounding_box().values()] for each in page.locator("#verdict img").all()
        )
        np.testing.assert_allclose(heat, photo, atol=1)
