"""Trying parts, and deciding on those that were flagged, in a real browser."""

from pathlib import Path

import numpy as np
from playwright.sync_api import expect

import onceseen
from tests.support.parts import plate, plates
from tests.support.photos import counts, teach
from tests.support.processes import server, wait_until
from tests.support.sightings import send_sightings
from tests.trainer.service.console.browsing import (
    NAME,
    PHONE,
    check_looks,
    check_pages,
    click,
    console,
    files,
    visit,
)


def test_a_heat_map_lies_over_the_photo_and_one_click_is_one_lesson(browser, station):
    teach(station, plates("a", [50], "rust", NAME))
    with (
        server("train", "--home", station, log=Path("log"), unknowns="unknowns") as trainer,
        console(browser, trainer, **PHONE) as page,
    ):
        send_sightings("unknowns", [plate(60, mark)[0] for mark in ("rust", None)])
        visit(page, "Inbox")
        expect(cards := page.locator("#groups form")).to_have_count(2)
        check_looks(page)
        for left, label in {2: NAME, 1: "good"}.items():
            expect(cards).to_have_count(left)
            click(cards.first, f"This is {label}")
        expect(page.get_by_text("Nothing to name")).to_be_visible()
        wait_until(lambda: counts(onceseen.status(station)) == {"good": 25, NAME: 2})
        assert len(onceseen.lessons(station)) == 4

        visit(page, "Try")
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
        check_pages(page, ["Try", "Overview", "Versions"])

        # Before it had a flawed part to try, every one of its verdicts was right.
        expect(page.get_by_role("row").last).to_contain_text("not measured")
        expect(page.get_by_role("img", name="Missed flaws").locator("circle")).to_have_count(3)
        visit(page, "Lessons")
        expect(page.get_by_role("article").last).to_contain_text("Missed flaws: not measured")
