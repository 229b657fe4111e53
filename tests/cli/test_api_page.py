from pathlib import Path

from tests.support.photos import digit
from tests.support.processes import server

TOKEN = "node-9876543210abc"


def test_a_browser_tries_a_photo_from_the_documentation_and_loads_nothing_from_elsewhere(
    browser, learned_home
):
    Path("seven.png").write_bytes(digit(7, 0))
    with server("serve", "--home", learned_home, log=Path("log"), token=TOKEN) as node:
        node.wait_for("Serving version")
        page, asked = browser.new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{node.url}/docs")
        page.get_by_role("button", name="Authorize", exact=True).click()
        page.get_by_label("auth-bearer-value").fill(TOKEN)
        page.get_by_label("Apply credentials").click()
        page.get_by_role("button", name="Close", exact=True).last.click()
        page.get_by_text("Classify one photo").click()
        page.locator("input[type=file]").set_input_files("seven.png")
        page.get_by_role("button", name="Execute").click()
        assert '"label": "7"' in page.locator(".live-responses-table").inner_text()
        assert "/v2/models/{model}/infer" in page.inner_text("body").replace("\u200b", "")
        assert [url for url in asked if not url.startswith((node.url, "data:"))] == []
