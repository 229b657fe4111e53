"""The reference's tables are those that the code gives today."""

import pytest

from docs.generate.pages import PAGES, generated


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_generated_page_is_current(page):
    advice = f"{page.name} is stale. Run `make docs`, and commit what it changes."
    assert page.read_text(encoding="utf-8") == generated(page), advice
