"""The first page, from an empty home to one that needs decisions."""

from pathlib import Path
from unittest.mock import patch

import httpx
import pytest
from playwright.sync_api import expect

import onceseen
from onceseen_protocol.errors import OnceseenError
from onceseen_trainer.learners.pretrained.prototype import Prototype
from tests.support.photos import counts, seal, teach
from tests.support.processes import server
from tests.support.sightings import BLUE, KNOWN, RED, lesson, swatch
from tests.trainer.service.console.browsing import (
    NAME,
    PHONE,
    check_looks,
    check_pages,
    click,
    console,
    files,
    refresh,
    status_of,
    visit,
)

LONG = "W" * 60


def send(page, label, photos):
    """Gives what the page says became of them."""
    page.get_by_label("What is it?").fill(label)
    page.locator("#teach-form [type=file]").set_input_files(files(photos))
    before = page.locator(".receipt").count()
    click(page, "Teach")
    expect(page.locator(".receipt")).to_have_count(before + 1)
    return page.locator(".receipt").first


def test_an_empty_home_says_what_to_do_and_no_missing_figure_looks_good(browser, tmp_path):
    with (
        server("train", "--home", tmp_path / "new", log=Path("log"), max_classes=1) as trainer,
        console(browser, trainer, **PHONE) as page,
    ):
        expect(page.locator("#health")).to_contain_text("Not yet")
        check_looks(page)
        with status_of(page, task="flaws", good=NAME):
            expect(page.locator("#steps")).to_contain_text(f"good parts, under the name “{NAME}”")
        page.get_by_role("link", name="Start teaching").press("Enter")
        expect(page.get_by_role("heading", name="Teach a class")).to_be_focused()
        reds = {f"{n}.jpg": swatch(RED, n) for n in range(12)}
        expect(send(page, "Red", reds)).to_contain_text("12 learned in version 1")

        again = send(page, "red", {"old": reds["0.jpg"], "new": swatch(RED, 50)})
        expect(again).to_contain_text("1 known already, 1 learned in version 2")
        expect(again).to_contain_text("oldThe model has had it since version 1")
        page.get_by_role("checkbox", name="eval photos").check()
        tested = send(page, "Red", {"eval": swatch(RED, 60)})
        expect(tested).to_contain_text("evalMeasures the model from version 3")
        # The trainer takes this one, and skips it in its turn, as if the limit had come meanwhile.
        page.route("**/label?name=Blue", lambda route: route.fulfill(json={"label": "Blue"}))
        blue = send(page, "Blue", {"blue": swatch(BLUE, 0)})
        expect(blue).to_contain_text("blueLeft out: 'Blue' would be one class more than")
        # As if someone else's copy, under another name, had come just before.
        theirs = {"state": "done", "version": 4, "label": "Rose", "split": "train"}
        page.route("**/examples/*", lambda route: route.fulfill(json=theirs))
        late = send(page, "Red", {"late": reds["1.jpg"]})
        expect(late).to_contain_text("lateLeft out: it was already used to teach 'Rose'")
        check_looks(page)

        # With one class, there is nothing to measure.
        for name in ("Classes", "Lessons", "Versions", "Overview"):
            visit(page, name)
            expect(shown := page.locator(f"#{name.lower()}-page")).to_contain_text(
                "Teach a second class" if name == "Overview" else "Red"
            )
            assert "%" not in shown.inner_text()
            expect(shown.locator("svg")).to_have_count(0)

        flaws = {"task": "flaws", "good": "Red", "false_alarms": 0.004, "good_images": 250}
        with status_of(page, **flaws):
            expect(page.locator("#figures .large")).to_have_text(["not measured", "<1%"])
        with status_of(page, task="objects", accuracy=1, forgetting=0, probe="held_out"):
            expect(page.locator("#figures .large")).to_have_text(["not measured"] * 2)
        with status_of(page, faults={"storage": "The disk is full."}):
            expect(page.locator("#health")).to_contain_text("needs attentionThe disk is full.")
        expect(page.locator("#health")).to_contain_text("Yes")
        page.route("**/status", lambda route: route.abort())
        refresh(page)
        expect(page.locator("#health")).to_contain_text("Not known")


def test_each_decision_is_about_one_lesson_and_what_is_grave_asks_first(browser, home):
    for name, colour in {"Red": RED, LONG: BLUE}.items():
        failing = patch.object(Prototype, "learn", side_effect=MemoryError)
        with failing, pytest.raises(OnceseenError):
            teach(home, [*lesson(name, colour, range(4), batch=name), seal(name)])
    with (
        server("train", "--home", home, log=Path("log")) as trainer,
        console(browser, trainer, **PHONE) as page,
    ):
        dialog, summary, posts = page.get_by_role("dialog"), page.locator("#summary"), []
        page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
        page.get_by_role("article", name=LONG).get_by_role("button", name="Try again").tap()
        expect(summary).to_contain_text("Version 2")
        (left,) = onceseen.status(home).failed
        assert left.name == "Red"
        expect(page.get_by_role("article", name="A lesson failed: Red")).to_be_focused()
        refusal = httpx.post(posts[0], json={"id": left.id + 1})
        assert "has not failed" in refusal.json()["error"]

        visit(page, "Teach")
        wrong = send(page, "0", {f"{n}.jpg": swatch(KNOWN[9], n) for n in range(200, 212)})
        expect(wrong).to_contain_text("12 held back")
        check_pages(page, ["Classes", "Lessons", "Versions", "Overview"])
        posts.clear()
        publish = page.get_by_role("button", name="Publish anyway")
        publish.press("Enter")
        expect(dialog).to_contain_text("most like '9'")
        check_looks(page)
        page.keyboard.press("Enter")
        expect(publish).to_be_focused()
        assert posts == []
        publish.tap()
        click(dialog, "Publish")
        visit(page, "Teach")
        expect(wrong).to_contain_text("12 learned in version 3")

        visit(page, "Overview")
        posts.clear()
        click(page, "Undo it")
        expect(dialog).to_contain_text("lose what its 12 photos taught")
        click(dialog, "Cancel")
        click(page, "It is right")
        expect(page.locator("#decisions article")).to_have_count(1)

        visit(page, "Classes")
        click(page, f"Forget {LONG}")
        dialog.get_by_role("checkbox").check()
        expect(dialog).not_to_contain_text("You can go back")
        click(dialog, "Forget")
        expect(dialog).to_contain_text("cannot be undone. You lose:All that its 4 photos taught")
        # As if a double click's second half had landed on it.
        dialog.get_by_role("button", name="Delete for good").dispatch_event("click", {"detail": 2})
        check_looks(page)
        assert posts == []
        click(dialog, "Delete for good")
        expect(summary).to_contain_text("Version 4 · 10 classes")

        check_sorting(page)
    status = onceseen.status(home)
    assert (status.restorable_versions, counts(status)["0"]) == ([1, 4], 42)


def check_sorting(page):
    def scored(classes):
        scores = {"Fair": 0.8, "Blank": None, "Best": 1, "Worst": 0.1}.items()
        return [classes[0] | {"name": n, "id": n, "accuracy": own} for n, own in scores]

    names = page.locator("#class-table tbody th > bdi")
    with status_of(page, classes=scored):
        expect(names).to_have_text(["Worst", "Fair", "Best", "Blank"])
        page.get_by_label("Sort the classes").select_option(label="By name, A to Z")
        expect(names).to_have_text(["Best", "Blank", "Fair", "Worst"])
        page.set_viewport_size({"width": 1000, "height": 700})
        page.get_by_role("button", name="Accuracy").press("Enter")
        page.keyboard.press("Enter")
        expect(names).to_have_text(["Best", "Fair", "Worst", "Blank"])
        expect(page.locator("[aria-sort=descending]")).to_have_text("Accuracy")
        check_looks(page)
