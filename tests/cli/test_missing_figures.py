"""What was not measured must never read as a good figure."""

import math
import re
from pathlib import Path

from prometheus_client import generate_latest

from onceseen.output.tables import on_scenes
from onceseen_protocol.models.manifest import Metrics
from onceseen_trainer.evaluation.measures import compute_measures
from onceseen_trainer.learners.scores import Score
from onceseen_trainer.pipeline.settings import load_settings
from onceseen_trainer.service.metrics import HomeMetrics
from tests.support.commands import call
from tests.support.parts import plates, write_plates
from tests.support.photos import sealed_digits, teach
from tests.support.processes import samples
from tests.support.replays import history
from tests.support.scenes import THREE, scenes, write_coco


def row_of(name, table):
    return re.search(rf"^ *{name} .*", table, re.M)[0].split()


def test_a_class_that_was_never_looked_for_has_no_average_precision(trays):
    status = teach(trays, scenes("more", range(20, 26), (*THREE, "purple")))
    red, purple = (next(c for c in status.classes if c.name == n) for n in ("red", "purple"))
    assert (purple.accuracy, purple.probe, status.batches[-1].accuracy) == (None, None, None)
    assert red.accuracy == red.map50 > 0.9
    said = call("status", trays)
    assert row_of("purple", said)[2:] == ["-"] * 5
    assert "That leaves out purple" in said
    found = samples(generate_latest(HomeMetrics(load_settings(home=trays)).registry).decode())
    assert math.isnan(found["onceseen_class_accuracy_ratio", "purple"])
    assert found["onceseen_unmeasured_classes",] == 1

    said = call(f"evaluate {write_coco(Path('test'), [200])}", trays)
    assert "no photo has a box of them: purple" in said


def test_naming_alone_does_not_pass_for_finding_in_a_homes_history(trays):
    history_table = call("train --once", trays)
    assert ["%" in " ".join(row_of(version, history_table)) for version in "12"] == [False, True]
    lessons = call("lessons list", trays)
    assert ["%*" in " ".join(row_of(lesson, lessons)) for lesson in "12"] == [True, False]
    assert "naming alone" in lessons


def test_a_replay_leaves_naming_alone_out_of_its_matrix():
    found = Score(probe="eval", correct=5, total=10, ap50=0.5, ap=0.3)
    named = Score(probe="held_out", correct=4, total=4)
    measures = compute_measures(history({"a": found}, {"a": found, "b": named}), "task")
    assert measures.accuracy_matrix[-1] == [0.5, None]
    assert measures.classes[1].accuracy is None


def test_a_count_that_was_not_measured_is_not_a_perfect_one():
    assert "count" not in on_scenes(Metrics(map50=0.5, map=0.3))
    assert "out by 0.00" in on_scenes(Metrics(map50=0.5, map=0.3, count_error=0))


def test_status_names_the_classes_that_its_accuracy_leaves_out(home):
    teach(home, sealed_digits("a", [0, 1]))
    assert "leaves out" not in call("status", home)
    teach(home, sealed_digits("b", [2], range(1)))
    assert "That leaves out 2," in call("status", home)


def test_false_alarms_are_not_put_down_to_eval_photos_that_show_only_flaws(station):
    teach(station, plates("flawed", range(100, 103), "rust", split="eval"))
    assert "on others that were each left out in turn: false alarms" in call("status", station)
    teach(station, plates("sound", range(200, 203), split="eval"))
    assert "On eval photos: false alarms" in call("status", station)


def test_evaluate_says_which_verdict_it_could_not_try(station):
    write_plates(Path("sound/good"), [900])
    write_plates(Path("flawed/rust"), [901], "rust")
    for folder, absent in {"sound": ["missed flaws"], "flawed": ["false alarms"]}.items():
        said = call(f"evaluate {folder}", station)
        assert re.findall(r"so (.*) are not measured", said) == absent
