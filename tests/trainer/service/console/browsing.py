"""Opening the console in a browser, and using it."""

from contextlib import contextmanager
from urllib.parse import urljoin

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

NAME = '<img src=x onerror="alert(1)"> & ?#/'
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True}
PAGES = "Overview", "Inbox", "Teach", "Try", "Classes", "Lessons", "Versions"
expect.set_options(timeout=60_000)


@contextmanager
def console(browser, trainer, **options):
    with browser.new_context(**options) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog.message))
        page.on("request", lambda r: trainer.url in r.url or problems.append(r.url))
        page.goto(trainer.url)
        yield page
    assert problems == []


def files(images):
    return [
        {"name": name, "mimeType": "image/jpeg", "buffer": data} for name, data in images.items()
    ]


def click(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def visit(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.locator(f"#{name.lower()}-page")).to_be_visible()


def refresh(page):
    """Without waiting for its next turn."""
    page.evaluate("dispatchEvent(new Event('changed'))")


@contextmanager
def status_of(page, **changes):
    """The page sees these in the trainer's status, for what would take long to bring about."""
    real = page.request.get(urljoin(page.url, "../v1/models/onceseen/status")).json()
    given = {name: own(real[name]) if callable(own) else own for name, own in changes.items()}
    page.route("**/status", lambda route: route.fulfill(json=real | given))
    refresh(page)
    yield
    page.unroute("**/status")
    refresh(page)


def check_looks(page):
    """Nothing is off to the side, and axe finds no fault in the light or in the dark."""
    problems = page.evaluate(
        """() => [...document.querySelectorAll("html, body *")].filter(node =>
            node.scrollWidth > node.clientWidth + 1 && !node.matches("input, select, .box span")
            && (node.matches("html") || getComputedStyle(node).overflowX === "auto")
        ).map(node => `too wide: ${node.cloneNode().outerHTML}`)"""
    )
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    for scheme, rules in {"dark": {"runOnly": ["color-contrast"]}, "light": {}}.items():
        page.emulate_media(color_scheme=scheme)
        problems += page.evaluate(
            """async rules => (await axe.run({ ...rules, resultTypes: ["violations"] }))
                .violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`)""",
            rules,
        )
    assert problems == []


def check_pages(page, names=PAGES):
    for name in names:
        visit(page, name)
        if name == "Lessons":
            expect(page.locator("#lesson-list")).not_to_be_empty()
        check_looks(page)
        assert "batch" not in page.locator("main").inner_text().lower()
