import re
from datetime import timedelta, timezone
from pathlib import Path

import pytest
from playwright.sync_api import expect

import onceseen
from onceseen_trainer.pipeline.settings import load_settings
from onceseen_trainer.service import operations
from tests.support.photos import counts, seal, submit, teach
from tests.support.processes import server
from tests.support.sightings import BLUE, KNOWN, RED, lesson, swatch
from tests.trainer.service.console.browsing import (
    NAME,
    PHONE,
    check_looks,
    click,
    console,
    files,
    visit,
)

BATCH = "<b>Monday & co"


def lessons(home):
    return operations.lessons(load_settings(home=home))


def known(home, name):
    return next(each for each in onceseen.status(home).classes if each.name == name)


def fits(page):
    return page.evaluate("""[document.documentElement, ...document.querySelectorAll(
        "nav, dialog, .table")].every(node => node.scrollWidth <= node.clientWidth)""")


def test_a_lesson_is_swapped_and_undone_while_later_ones_stay(browser, home):
    swapped = lesson(NAME, BLUE, range(6), batch=BATCH) + lesson("Blue", RED, range(7), batch=BATCH)
    teach(home, [*swapped, *lesson("Blue", RED, [50, 51], "eval", BATCH), seal(BATCH)])
    teach(home, lesson("3", KNOWN[3], range(200, 205)))
    first, wrong, later = (each.id for each in lessons(home))
    with (
        server("train", "--home", home, log=Path("log")) as trainer,
        console(browser, trainer, timezone_id="Asia/Kolkata", locale="en-GB") as page,
    ):
        fetches, dialog = [], page.get_by_role("dialog")
        page.on("request", lambda request: "/lessons?" in request.url and fetches.append(request))
        expect(page.locator("#summary")).to_contain_text("Version 3")
        assert not fetches
        visit(page, "Lessons")
        titles = page.get_by_role("article").get_by_role("heading")
        expect(titles).to_have_text([f"Lesson {number}" for number in (later, wrong, first)])
        card = page.get_by_role("article", name=f"Lesson {wrong}")
        there = lessons(home)[1].learned_at.astimezone(timezone(timedelta(hours=5.5)))
        expect(card).to_contain_text(f"{there:%Y, %H:%M} · ")
        expect(card).to_contain_text(BATCH)
        # Its eval photos changed what accuracy is measured on.
        expect(card).to_contain_text(re.compile(r"Accuracy: \d+% after · measured"))
        newest = page.get_by_role("article").first
        expect(newest).to_contain_text(re.compile(r"\d+% before, \d+% after · measured"))
        expect(page.get_by_role("article").last).not_to_contain_text("before")
        taught = card.get_by_role("listitem")
        expect(taught).to_have_text([f"{NAME} 6 photos", "Blue 7 photos and 2 eval photos"])
        for _ in range(2):
            page.wait_for_event("response", lambda response: "/status" in response.url)
        assert len(fetches) == 1

        # Someone else makes a version while the labels are half typed.
        click(page, f"Relabel lesson {wrong}")
        page.keyboard.type("Blue")
        page.keyboard.press("Tab")
        submit(home, "undo", first, name="9")
        expect(page.get_by_role("article").last).to_contain_text("Show all 9 classes")
        page.keyboard.type(NAME + "\n")
        expect(taught).to_have_text([f"{NAME} 7 photos and 2 eval photos", "Blue 6 photos"])
        expect(page.get_by_role("button", name=f"Relabel lesson {wrong}")).to_be_focused()
        assert onceseen.Predictor(home).predict(swatch(BLUE, 99)).label == "Blue"

        click(page, f"Undo lesson {wrong}")
        dialog.get_by_label("What to undo").select_option(NAME)
        expect(dialog).to_contain_text(f"7 photos and 2 eval photos of {NAME}.")
        expect(dialog).to_contain_text("go back under Versions")
        click(dialog, "Undo")
        expect(taught).to_have_text(["Blue 6 photos"])
        assert NAME not in counts(onceseen.status(home))
        click(page, f"Undo lesson {wrong}")
        click(dialog, "Undo")
        expect(titles).to_have_text([f"Lesson {later}", f"Lesson {first}"])
    assert counts(onceseen.status(home)) == {str(n): 30 for n in range(9)} | {"3": 35}


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"undo_days": 1e-9}, "has been folded into the model's base"),
        ({"undo_days": 0}, "into the model's base at once"),
        (
            {"method": "acil", "backbone": "dense", "epochs": 1},
            "cannot subtract what it has learned. Go back to before it",
        ),
    ],
)
def test_a_lesson_that_cannot_be_undone_says_why(browser, tmp_path, settings, why):
    home = tmp_path / "home"
    teach(home, lesson("Red", RED, range(2)) + lesson("Blue", BLUE, range(2)), **settings)
    with (
        server("train", "--home", home, log=Path("log")) as trainer,
        console(browser, trainer) as page,
    ):
        visit(page, "Lessons")
        expect(card := page.get_by_role("article")).to_contain_text(why)
        expect(card.get_by_role("button")).to_have_count(0)
        # Two photos of each are too few to measure with.
        expect(card).not_to_contain_text("%")


def test_a_thousand_lessons_and_classes_by_keyboard_on_a_phone(browser, home):
    real = lessons(home)[0].model_dump(mode="json")
    many = [real | {"id": number, "name": "x" * 64} for number in range(2, 1001)]
    wide = real | {"classes": real["classes"] | {f"Item {n}": 1 for n in range(990)}}
    answer = {"items": [*many, wide], "next": None}
    with (
        server("train", "--home", home, log=Path("log")) as trainer,
        console(browser, trainer, **PHONE) as page,
    ):
        # The first fetch fails, and a later poll makes up for it.
        page.route("**/lessons?*", lambda route: route.fulfill(json=answer))
        page.route("**/lessons?*", lambda route: route.abort(), times=1)
        page.get_by_role("link", name="Lessons", exact=True).tap()
        expect(cards := page.get_by_role("article")).to_have_count(30)
        expect(page.locator("#lessons-problem")).to_be_empty()
        page.get_by_role("button", name="Show older lessons").press("Enter")
        expect(cards.nth(30)).to_be_focused()
        page.get_by_label("Find a lesson").fill("item 989")
        expect(cards).to_have_count(1)
        expect(cards.get_by_role("listitem").first).to_have_text("Item 989 1 photo")
        for key in ["Tab", "Tab", "Tab", "Enter"]:
            page.keyboard.press(key)
        expect(cards.get_by_role("listitem")).to_have_count(1000)
        assert fits(page)

        click(page, f"Relabel lesson {real['id']}")
        page.keyboard.type("7\nSeven")
        page.get_by_role("dialog").get_by_label("Find a class").fill("8")
        page.keyboard.type("\nEight")
        expect(page.get_by_role("button", name="Relabel", exact=True)).to_be_in_viewport(ratio=1)
        assert fits(page)
        page.keyboard.press("Enter")
        expect(page.locator("#summary")).to_contain_text("Version 2")
        expect(page.get_by_label("Find a lesson")).to_have_value("item 989")
    assert counts(onceseen.status(home)).keys() == {*"01234569", "Seven", "Eight"}


def test_metadata_is_edited_and_tried_and_a_class_is_paused(browser, home):
    submit(home, "set", name="7", pairs={"sku": "1", "old": "x", "note": "two\nlines"})
    submit(home, "alias", name="7", into=NAME)
    with (
        server("train", "--home", home, log=Path("log")) as trainer,
        console(browser, trainer, **PHONE) as page,
    ):
        dialog, row = page.get_by_role("dialog"), page.locator("#class-table tbody tr")
        page.get_by_role("link", name="Classes", exact=True).tap()
        page.get_by_label("Find a class").fill("onerror")
        expect(row).to_contain_text(f"ID {known(home, '7').id} · Also called {NAME}")

        click(page, "Metadata 7")
        dialog.locator("[value='1']").fill("4011")
        click(dialog, "Remove old")
        page.keyboard.type("\nsku")
        page.keyboard.press("Tab")
        page.keyboard.type(NAME + "\n")
        expect(dialog).to_contain_text("'sku' is there twice")
        check_looks(page)
        dialog.get_by_label("Key", exact=True).last.fill("<i>")
        submit(home, "set", name="7", pairs={"aisle": "2"})
        expect(row).to_contain_text("aisle: 2")
        click(dialog, "Save")
        expect(row).to_contain_text(f"<i>: {NAME}")
        metadata = {"sku": "4011", "note": "two\nlines", "aisle": "2", "<i>": NAME}
        assert known(home, "7").metadata == metadata
        check_looks(page)

        page.get_by_role("link", name="Try", exact=True).tap()
        page.locator("#try-page [type=file]").set_input_files(files({"7.png": swatch(KNOWN[7], 1)}))
        expect(page.locator("#verdict").get_by_label("Metadata")).to_contain_text(f"<i>: {NAME}")

        page.get_by_role("link", name="Classes", exact=True).tap()
        click(page, "Pause 7")
        click(dialog, "Pause")
        expect(row).to_contain_text("Paused")
        assert known(home, "7").paused
        page.keyboard.press("Enter")
        expect(row).not_to_contain_text("Paused")
    assert not known(home, "7").paused
