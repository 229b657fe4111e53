"""Teaching and trying objects, in a real browser."""

import re
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

import onceseen
from onceseen_protocol.boxes import edges_in, overlaps
from onceseen_trainer.home.home import Home
from tests.support.photos import counts
from tests.support.processes import server
from tests.support.scenes import THREE, tray
from tests.trainer.service.console.browsing import (
    NAME,
    PHONE,
    check_pages,
    click,
    console,
    files,
    visit,
)


def on_screen(page, x, y):
    page.locator(".editing").scroll_into_view_if_needed()
    frame = page.locator(".editing img").bounding_box()
    return {"x": frame["x"] + x * frame["width"], "y": frame["y"] + y * frame["height"]}


def drag(page, start, end):
    page.mouse.move(**on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(**on_screen(page, *end), steps=3)
    page.mouse.up()


def swipe(page, start, end):
    touch = page.context.new_cdp_session(page)
    for kind, points in {"Start": [start], "Move": [end], "End": []}.items():
        on_page = [on_screen(page, *point) for point in points]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": on_page})


def test_a_person_puts_the_models_boxes_right_by_mouse_touch_and_keyboard(browser, trays):
    tablet = {"viewport": {"width": 900, "height": 1300}, "has_touch": True}
    with (
        server("train", "--home", trays, log=Path("log")) as trainer,
        console(browser, trainer, **tablet) as page,
    ):
        visit(page, "Teach")
        photos = {"a.jpg": tray(20, (*THREE, "purple"))[0], "b.jpg": tray(21, ("red",))[0]}
        page.locator("#scene-form [type=file]").set_input_files(files(photos))
        expect(page.get_by_role("button", name="Box: red")).to_have_count(2)
        click(page, "Teach these photos")
        expect(page.get_by_text("Name this box, or delete it")).to_be_visible()
        page.keyboard.press("Enter")
        page.keyboard.type("purple\n")
        page.get_by_role("button", name="Box: no name").focus()
        page.keyboard.press("Delete")
        page.get_by_role("button", name="Box: green").first.click()
        click(page, "Delete the box")

        click(page, "Teach these photos")
        expect(page.get_by_text("Look over this photo's boxes first")).to_be_visible()
        drag(page, (0.01, 0.02), (0.11, 0.12))
        page.keyboard.type(f"{NAME}\n")
        drag(page, (0.06, 0.07), (0.16, 0.07))
        swipe(page, (0.21, 0.12), (0.31, 0.22))
        click(page, "Add a box")
        page.keyboard.type("RED\n")
        for key in ["ArrowLeft"] * 4 + ["Shift+ArrowDown"] * 2:
            page.keyboard.press(key)
        click(page, "Teach these photos")
        expect(page.locator("#summary")).to_contain_text("Version 3 · 5 classes")

        visit(page, "Try")
        page.locator("#try-page [type=file]").set_input_files(files({"t.jpg": tray(900)[0]}))
        expect(page.get_by_role("list", name="Counts")).to_contain_text("2 × blue")
        expect(page.locator("#verdict .box", has_text="green")).to_have_count(2)
        page.set_viewport_size(PHONE["viewport"])

        visit(page, "Teach")
        expect(page.locator(".receipt")).to_contain_text("2 learned in version 3")
        page.locator("#scene-form [type=file]").set_input_files(files({"a.jpg": photos["a.jpg"]}))
        click(page, "Add a box")
        click(page, "Remove a.jpg")
        expect(page.get_by_role("dialog")).to_contain_text("its boxes are lost")
        click(page, "Cancel")
        check_pages(page, ["Teach", "Try", "Classes", "Overview"])
        expect(page.locator("#figures")).to_contain_text(re.compile(r"Not measured: .*purple"))
    taught = {"red": 25, "green": 21, "blue": 22, "purple": 1, NAME: 1}
    assert counts(onceseen.status(trays)) == taught
    with Home(trays) as home:
        (drawn,), reds = (map(edges_in, home.images.of_class(name)) for name in (NAME, "red"))
        np.testing.assert_allclose(drawn, (0.11, 0.02, 0.31, 0.22), atol=0.005)
        assert overlaps((0.43, 0.45, 0.53, 0.56), list(reds)).max() > 0.99
