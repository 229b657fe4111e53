import json
import re
from itertools import combinations
from pathlib import Path

import pytest

from benchmarks.field.storing import store, stored_runs
from onceseen_trainer.report import charts
from onceseen_trainer.report.comparison import compare
from onceseen_trainer.report.page import write_report
from onceseen_trainer.report.results import read_results, write_results
from tests.support.processes import error_line, run
from tests.support.replays import made_up_run

ODD_NAMES = [
    *("<script>alert(1)</script>", "<img src=x onerror=a>", "</text></svg><b>", "$5 or $_{6"),
    *("{{ 7 * 7 }}", "猕猴桃 & 'lime'", "W" * 200, "two\nlines"),
]
A4_WIDTH_INSIDE_MARGINS = 688
TEXT_BOXES = """svg => [...svg.querySelectorAll('text')].map(text => {
    const box = text.getBoundingClientRect(), frame = svg.getBoundingClientRect();
    const scale = frame.width / svg.viewBox.baseVal.width;
    return {text: text.textContent, pixels: parseFloat(getComputedStyle(text).fontSize) * scale,
            left: box.left - frame.left, right: box.right - frame.left, width: frame.width,
            top: box.top - frame.top, bottom: box.bottom - frame.top, height: frame.height};
})"""


def names(count):
    return [f"product {number}" for number in range(count)]


@pytest.fixture
def opened(browser):
    """Opens a report offline, and fails on any request, dialog or console message."""
    events = []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        for event in ("console", "dialog", "pageerror"):
            page.on(event, lambda what: events.append(what))
        page.on("request", lambda r: r.url.endswith("/report.html") or events.append(r.url))

        def open_report(runs):
            write_report(Path("out"), runs)
            page.goto(Path("out/report.html").absolute().as_uri())
            return page

        yield open_report
    assert events == []


@pytest.mark.parametrize(("classes", "tasks"), [(2, 1), (2, 2), (12, 12), (30, 5), (1000, 50)])
def test_the_page_is_legible_on_screen_and_in_print(opened, classes, tasks):
    page = opened(
        [made_up_run(names(classes), tasks, m, s) for m in ("prototype", "linear") for s in (1, 2)]
    )
    # One class alone has no accuracy, so two classes have no forgetting to draw.
    assert page.locator("svg").count() == (6 if classes > 2 else 5)
    assert Path("out/report.html").stat().st_size < 1_000_000
    for media, width, smallest in [("screen", 1100, 10), ("print", A4_WIDTH_INSIDE_MARGINS, 6.6)]:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for chart in page.locator("svg").all():
            boxes = chart.evaluate(TEXT_BOXES)
            assert min(box["pixels"] for box in boxes) >= smallest
            assert [b["text"] for b in boxes if b["left"] < -2 or b["right"] > b["width"] + 2] == []
            assert [
                (a["text"], b["text"]) for a, b in combinations(boxes, 2) if overlap(a, b)
            ] == []
    assert 1 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 5


def overlap(a, b):
    across = min(a["right"], b["right"]) - max(a["left"], b["left"])
    down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
    # A text's box is taller than its ink.
    return min(across, down) > 0.3 * a["pixels"]


def test_the_page_shows_the_figures_and_the_most_forgotten(opened):
    page = opened([made_up_run(names(4), 2), made_up_run(names(4), 2, "linear")])
    cells = page.locator(".comparison tbody tr").first.locator("th, td").all_inner_texts()
    assert cells[:5] == ["prototype", "96.5%", "97.8%", "5.0%", "-5.0%"]
    worst = page.locator(".classes tbody tr").first.locator("th, td").all_inner_texts()
    assert worst == ["product 1", "1", "92.0% of 50", "6.0%", "product 2\xa0(4)"]
    assert "linear* not incremental" in page.locator("h3").all_inner_texts()


def page_of(runs):
    write_report(Path("out"), runs)
    return Path("out/report.html").read_text()


def test_results_without_their_mistakes_get_no_confusion_matrix_and_keep_their_weak_classes():
    made = made_up_run(names(4), 2)
    whole = page_of([made])
    store(Path("stored"), [made])
    # The second is made from the results that the first wrote.
    for bare in page_of(stored_runs(Path("stored"))), page_of(read_results(Path("out"))):
        assert bare.count("<svg") == whole.count("<svg") - 1
        for words in "Confusion matrix after", "Mistaken for":
            assert (words in whole, words in bare) == (True, False)
        assert "There is no confusion matrix" in bare
        assert re.search(r"Other weak classes.*product 3", bare, re.S)


def test_objects_that_were_not_found_weaken_the_diagonal(monkeypatch):
    made = made_up_run(names(2), 1)
    for known, found in zip(made.classes, [10, 50], strict=True):
        known.correct, known.mistaken_for, known.ap50 = found, {}, found / known.total
    made.map50, drawn, heat_map = 0.6, [], charts._heat_map
    monkeypatch.setattr(charts, "_heat_map", lambda *a, **k: drawn.append(a) or heat_map(*a, **k))
    assert re.search(r"not found are in no column.*weak classes.*product 0", page_of([made]), re.S)
    assert drawn[-1][0].tolist() == [[0.2, 0], [0, 1]]


def test_forgetting_that_was_not_measured_is_neither_drawn_nor_denied():
    made = made_up_run(names(4), 2)
    made.forgetting_curve = [None, None]
    for known in made.classes:
        known.forgetting = None
    page = page_of([made])
    assert "Forgetting is not measured" in page
    assert "have fallen from their best" not in page


def test_a_table_says_what_its_figures_leave_out():
    made = made_up_run(names(4), 2, task="objects")
    made.classes[2].correct = made.classes[2].total = 0
    said = " ".join(compare([made])[0].description())
    assert "leave out product 2" in said
    assert "naming alone" in said
    made.map50 = 0.5
    assert "naming alone" not in " ".join(compare([made])[0].description())


def test_names_stay_text(opened):
    page = opened([made_up_run(ODD_NAMES, 4, source=ODD_NAMES[0], encoder=ODD_NAMES[1])])
    assert page.locator("script, img, b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    listed = page.locator(".classes bdi").all_inner_texts()
    assert {name.replace("\n", "\\n") for name in ODD_NAMES} == set(listed)
    assert set(ODD_NAMES[2:6]) <= set(page.locator("svg text").all_text_contents())


def test_the_spread_is_the_sample_standard_deviation():
    runs = [made_up_run(names(2), 2, seed=seed) for seed in range(3)]
    for each, accuracy in zip(runs, [0.7, 0.8, 0.9], strict=True):
        each.final_accuracy = accuracy
    assert compare(runs)[0].entries[0].figures()["Final accuracy"] == "80.0% ±10.0"


def test_the_notes_of_every_method_are_shown_once():
    runs = [made_up_run(names(2), 2, method) for method in ("prototype", "ranpac")]
    for each in runs:
        each.notes = ["Of the data.", f"Of {each.method}."]
    notes = [line for line in compare(runs)[0].description() if line.startswith("Of ")]
    assert notes == ["Of the data.", "Of prototype.", "Of ranpac."]


def test_joining_compares_only_like_with_like():
    for folder, runs in {
        "a": [made_up_run(names(4), 2)],
        "b": [made_up_run(names(4), 2), made_up_run(names(4), 2, seed=2)],
        "c": [made_up_run(names(4), 2, encoder="large"), made_up_run(names(4), 4)],
    }.items():
        write_results(Path(folder, "results.json"), runs)
    printed = run("report", "a", "b", "c/results.json", "--out", "a").stdout
    assert "4 classes in 4 tasks" in printed
    assert [
        [(entry.label, len(entry.runs)) for entry in comparison.entries]
        for comparison in compare(read_results(Path("a")))
    ] == [[("prototype (encoder tiny)", 2), ("prototype (encoder large)", 1)], [("prototype", 1)]]
    assert "already holds other results" in error_line("report", "b", "--out", "c")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda results: results.update(schema_version=2, runs={}), "Upgrade Onceseen"),
        (lambda results: results["runs"][0].pop("method"), "runs.0.method"),
        (lambda results: results["runs"][0]["accuracy"].pop(), "one entry per task"),
    ],
)
def test_unusable_results_are_named(change, words):
    write_results(path := Path("a/results.json"), [made_up_run(names(4), 2)])
    change(results := json.loads(path.read_text()))
    path.write_text(json.dumps(results))
    assert words in error_line("report", "a", "--out", "b")
    assert "no results.json" in error_line("report", ".", "--out", "b")
