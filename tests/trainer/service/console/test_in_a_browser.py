import re
import sys
from pathlib import Path

import httpx
from playwright.sync_api import expect

import onceseen
from tests.support.photos import counts, drain, teach
from tests.support.processes import background, free_port, served_version, server, wait_until
from tests.support.sightings import BLUE, KNOWN, RED, groups, lesson, sight, swatch, swatches
from tests.trainer.service.console.browsing import NAME, check_looks, click, console, files, visit

TOKEN = "console-0123456789abc"


def test_an_unknown_is_noticed_named_by_keyboard_and_known_everywhere(browser, broker, home):
    shared = {"unknowns": f"kafka://{broker.address()}/unknowns-{free_port()}"}
    with (
        server("train", "--home", home, log=Path("trainer"), token=TOKEN, **shared) as trainer,
        server(
            "serve", "--models", trainer.url, log=Path("node"), models_token=TOKEN, **shared
        ) as node,
        console(browser, trainer) as page,
    ):
        page.get_by_label("This trainer's token").fill("not the token")
        page.keyboard.press("Enter")
        expect(page.get_by_text("That is not this trainer's token")).to_be_visible()
        check_looks(page)
        page.keyboard.type(TOKEN + "\n")
        expect(page.get_by_role("heading", name="Overview")).to_be_focused()
        visit(page, "Inbox")
        expect(page.get_by_text("Nothing to name")).to_be_visible()

        node.wait_for("Serving version")
        for image in swatches(RED, 12) + swatches(BLUE, 6):
            assert httpx.post(f"{node.url}/predict", content=image).json()["unknown"]
        red, blue = (page.get_by_role("form", name=f"{n} photos that look alike") for n in (12, 6))
        expect(blue.locator("img").first).to_have_js_property("naturalWidth", 96)
        check_looks(page)
        red.get_by_label("Photo 1 of").focus()
        for key in ["ArrowRight", "Space", *["Tab"] * 4]:
            page.keyboard.press(key)
        page.keyboard.type(NAME + "\n\n")
        expect(page.locator("#groups > :focus")).to_have_count(1)
        wait_until(lambda: served_version(node) == 2)
        answer = httpx.post(f"{node.url}/predict", content=swatch(RED, 99)).json()
        assert (answer["label"], answer["unknown"]) == (NAME, False)
        assert counts(onceseen.status(home))[NAME] == 11

        click(blue, "Dismiss")
        click(page, "Delete")
        # The photo that was left out of the lesson is a suggestion now.
        click(page.get_by_role("form", name="1 photo now taken for"), "Dismiss")
        click(page, "Delete")
        expect(page.get_by_text("Nothing to name")).to_be_visible()
        expect(page.locator("#inbox-page :focus")).to_have_count(1)
        visit(page, "Classes")
        expect(page.get_by_role("rowheader", name=NAME)).to_be_visible()
    assert groups(home) == list(home.glob("spool/*")) == []


def test_teaching_trying_editing_and_going_back_on_a_tablet(browser, home):
    tablet = {"viewport": {"width": 768, "height": 1024}, "has_touch": True}
    with (
        server("train", "--home", home, log=Path("log")) as trainer,
        console(browser, trainer, permissions=["camera"], **tablet) as page,
    ):
        summary, dialog = page.locator("#summary"), page.get_by_role("dialog")
        page.get_by_role("link", name="Teach", exact=True).tap()
        page.get_by_label("What is it?").fill(NAME)
        photos = {f"{n}.jpg": swatch(RED, n) for n in range(5)} | {"<b>notes.jpg": b"text"}
        photos |= {"again.jpg": swatch(KNOWN[2], 0), "twice.jpg": swatch(RED, 0)}
        page.locator("#teach-form [type=file]").set_input_files(files(photos))
        click(page, "Use the camera")
        click(page, "Take a photo")
        expect(page.locator("#staged li")).to_have_count(9)
        click(page, "Close the camera")
        expect(page.get_by_role("button", name="Use the camera")).to_be_focused()
        page.get_by_role("button", name="Teach", exact=True).dblclick()
        receipt = page.locator(".receipt")
        expect(receipt).to_contain_text("Of 9 photos: 3 left out, 6 learned in version 2.")
        expect(receipt.get_by_role("listitem")).to_contain_text(
            [
                "<b>notes.jpgLeft out: not an image",
                "again.jpgLeft out: it was already used to teach '2'",
                "twice.jpgLeft out: it is the same photo as 0.jpg",
                "0.jpgLearned in version 2",
            ]
        )
        expect(summary).to_contain_text("Version 2")
        assert counts(onceseen.status(home))[NAME] == 6

        page.get_by_role("link", name="Try", exact=True).tap()
        page.locator("#try-page [type=file]").set_input_files(files({"7.png": swatch(KNOWN[7], 1)}))
        expect(page.locator("#verdict h2")).to_have_text("7")

        page.get_by_role("link", name="Classes", exact=True).tap()
        expect(page.get_by_role("row", name=NAME)).to_contain_text("Needs more photos")
        click(page, f"Rename {NAME}")
        page.keyboard.type("7\n")
        expect(dialog).to_contain_text("There is a class '7' already")
        dialog.get_by_label("New name").fill("Red")
        dialog.get_by_role("button", name="Rename").dblclick()
        click(page, "Merge Red")
        page.keyboard.type("0\n")
        expect(summary).to_contain_text("Version 4 · 10 classes")
        click(page, "Forget 9")
        click(dialog, "Forget")
        expect(summary).to_contain_text("Version 5 · 9 classes")
        expect(page.locator("#class-table tr:focus")).to_have_count(1)
        assert page.evaluate("document.documentElement.scrollWidth") <= 768

        page.get_by_role("link", name="Versions", exact=True).tap()
        expect(page.get_by_role("img", name="Accuracy").locator("circle")).to_have_count(5)
        click(page, "Go back to version 3")
        expect(dialog).to_contain_text("forget 9")
        click(dialog, "Go back")
        expect(summary).to_contain_text("Version 6 · 11 classes")


def test_a_held_lesson_and_two_people_naming_one_group(browser, home):
    sight(home, swatches(RED))
    assert teach(home, lesson("drei", KNOWN[3], range(200, 300)), harm_budget=0).held
    with (
        server("train", "--home", home, log=Path("log"), harm_budget=1) as trainer,
        console(browser, trainer) as first,
        console(browser, trainer) as second,
    ):
        expect(first.locator("#decisions")).to_contain_text(re.compile("held back.*'drei'"))
        for page in (first, second):
            page.get_by_role("link", name="Open the inbox").click()
        second.get_by_label("Name", exact=True).fill("Rouge")
        # It has not heard yet when its user presses Enter.
        second.route("**/status", lambda route: None)
        first.get_by_label("Name", exact=True).fill("Red")
        first.keyboard.press("Enter")
        expect(first.locator("#toast")).to_contain_text("Learning 8 photos as 'Red'")
        second.keyboard.press("Enter")
        expect(second.locator("#toast")).to_contain_text("already named")
        first.get_by_role("link", name="1 lesson needs your decision").click()
        click(first, "Discard")
        expect(first.get_by_role("dialog")).to_contain_text("nothing from its 100 photos")
        click(first.get_by_role("dialog"), "Discard")
        expect(first.locator("#summary")).to_contain_text("Version 2 · 11 classes")
    assert counts(onceseen.status(home))["Red"] == 8


def test_another_sites_page_cannot_act_through_it(browser, home, tmp_path):
    (site := tmp_path / "site").mkdir()
    command = [
        sys.executable,
        "-m",
        "http.server",
        "-b",
        "127.0.0.1",
        "-d",
        site,
        port := free_port(),
    ]
    with (
        server("train", "--home", home, log=Path("log")) as trainer,
        background(command, Path("site.log")),
        browser.new_context() as context,
    ):
        (site / "index.html").write_text(f'<iframe src="{trainer.url}/console/"></iframe>')
        (page := context.new_page()).goto(f"http://127.0.0.1:{port}/")
        outcomes = page.evaluate(
            """url => Promise.all([{ mode: "no-cors" }, {}].map(mode => fetch(url, {
                method: "POST", body: '{"class": "1"}', ...mode,
                headers: { "Content-Type": "application/json" },
            }).then(response => response.type, () => "refused")))""",
            f"{trainer.url}/v1/models/onceseen/classes/forget",
        )
        assert outcomes == ["refused", "refused"]
        assert page.frames[1].locator("nav").count() == 0
    assert drain(home).version == 1
