"""Undoing, relabelling, correcting and unlearning, each against a home that never erred."""

import json
import time
from hashlib import sha256
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import onceseen
from onceseen import OnceseenError
from onceseen_protocol.records import Record
from onceseen_trainer.home import lessons as lessons_table
from onceseen_trainer.home.commands import Command, CommandImage, Giver
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.parts import read_lesson
from onceseen_trainer.learners.pretrained.prototype import Prototype
from onceseen_trainer.pipeline import commands, fold
from onceseen_trainer.pipeline.intake import collector
from onceseen_trainer.pipeline.loop import Loop
from onceseen_trainer.pipeline.settings import load_settings
from onceseen_trainer.service import operations, unlearning
from tests.support.commands import call
from tests.support.lessons import QUICK
from tests.support.photos import (
    answers,
    counts,
    digit,
    digit_records,
    drain,
    encoded,
    noise,
    seal,
    sealed_digits,
    submit,
    teach,
    write,
)
from tests.support.processes import server

MONDAY = sealed_digits("monday", [0, 1, 2])
WEDNESDAY = sealed_digits("wednesday", [2, 3, 4], train=range(40, 60))
SUMMING = ["prototype", "nearest-mean", "ranpac"]


def tuesday(*labels, test=()):
    """Ones, twos and fives, under these labels."""
    records = [
        record
        for value, label in zip((1, 2, 5), labels, strict=True)
        for split, indices in {"train": range(20, 40), "eval": test}.items()
        for record in digit_records(value, indices, "tuesday", split, label)
        if label
    ]
    return [*records, seal("tuesday")]


def week(home, records, **settings):
    teach(home, MONDAY + records + WEDNESDAY, release_gate=False, **settings)
    return home


def state_of(home):
    with Home(home) as opened:
        return opened.state()


def assert_same(home, other):
    found, wanted = onceseen.status(home), onceseen.status(other)
    assert counts(found) == counts(wanted)
    assert found.accuracy == wanted.accuracy
    assert dict(found.thresholds) == pytest.approx(dict(wanted.thresholds), abs=1e-3)
    for answer, expected in zip(answers(home), answers(other), strict=True):
        assert answer == pytest.approx(expected, abs=0.011)
    assert state_of(home).probes == state_of(other).probes


def photos_in(folder, value, indices):
    Path(folder).mkdir(parents=True)
    for index in indices:
        Path(folder, f"{index}.png").write_bytes(digit(value, index))
    return folder


def holds(home, data):
    return any(data in path.read_bytes() for path in home.rglob("*") if path.is_file())


def days_later(days):
    return patch.object(lessons_table, "time", **{"time.return_value": time.time() + days * 86_400})


@pytest.mark.parametrize("method", SUMMING)
def test_undoing_tuesday_keeps_wednesday(home, tmp_path, method):
    week(home, tuesday("2", "0", "5", test=range(100, 110)), method=method)
    assert "undo lesson 2" in call("lessons undo 2", home)
    assert_same(home, week(tmp_path / "never", [], method=method))
    assert [lesson.name for lesson in onceseen.lessons(home)] == ["monday", "wednesday"]
    teach(home, tuesday("1", "2", "5"))
    assert counts(onceseen.status(home))["5"] == 20


def test_one_class_of_a_lesson_is_undone(home, tmp_path):
    onceseen.undo(2, week(home, tuesday("1", "0", "5")), label=0)
    assert_same(home, week(tmp_path / "never", tuesday("1", None, "5")))


def test_with_few_photos_the_threshold_is_that_of_the_lesson_before(home, tmp_path):
    few = sealed_digits("few", [0, 1], train=range(3))
    teach(home, few + tuesday("0", "2", "5"), release_gate=False)
    teach(tmp_path / "never", few)
    assert onceseen.undo(2, home).thresholds.calibrated_on == "altered"
    assert_same(home, tmp_path / "never")


def test_relabelling_swaps_and_makes_new_classes(home, tmp_path):
    week(home, tuesday("2", "1", "a=b", test=range(100, 110)))
    ids = {known.name: known.id for known in onceseen.status(home).classes}
    call("lessons relabel 2 1=2 2=1 a=b=5", home)
    assert_same(home, week(tmp_path / "right", tuesday("1", "2", "5", test=range(100, 110))))
    assert all(ids[c.name] == c.id for c in onceseen.status(home).classes if c.name != "5")


@pytest.mark.parametrize("undo_days", [90, 0])
@pytest.mark.parametrize("method", SUMMING)
def test_a_correction_moves_photos_even_out_of_the_base(home, tmp_path, undo_days, method):
    week(home, tuesday("1", "0", "5"), undo_days=undo_days, method=method)
    photos_in("sorted/2", 2, range(20, 40))
    status = onceseen.learn("sorted", home)
    assert (status.version, status.records.conflict) == (3, 20)
    assert "--correct" in status.skipped[-1].reason
    status = onceseen.learn("sorted", home, correct=True)
    assert (status.version, status.history[-1].corrected) == (4, 20)
    right = week(tmp_path / "right", tuesday("1", "2", "5"), method=method)
    assert counts(status) == counts(onceseen.status(right))
    assert [a[0] for a in answers(home)] == [a[0] for a in answers(right)]
    assert onceseen.lessons(home)[1].classes == {"1": 20, "2": 20, "5": 20}
    assert onceseen.learn("sorted", home, correct=True).version == 4


def test_the_correct_header_follows_a_photo_that_still_waits(home):
    def sent(label, correct):
        headers = ("label", label.encode()), ("correct", correct), ("batch", label.encode())
        return [Record(digit(0, 0), headers), seal(label)]

    status = teach(home, MONDAY + sent("x", b"TRUE") + sent("y", b"1 ") + sent("z", b"maybe"))
    assert counts(status) == {"0": 19, "1": 20, "2": 20, "y": 1}
    assert "must be true or false" in status.skipped[-1].reason


def test_a_relabel_is_noticed_by_whoever_saw_the_lesson_before_it(home):
    onceseen.relabel(2, {1: 2, 2: 1}, week(home, tuesday("2", "1", "5")))

    def relabel(lesson, pairs, seen):
        command = Command(action="relabel", number=lesson, pairs=pairs)
        return operations.give(load_settings(home=home), command, Giver("anna"), seen)

    with pytest.raises(operations.OutdatedError):
        relabel(2, {"1": "2"}, seen=3)
    assert relabel(2, {"1": "2"}, seen=4)


def test_a_corrected_eval_photo_still_only_measures(home):
    teach(home, [*digit_records(1, [100], "e", "eval", "0"), *MONDAY, seal("e")])
    onceseen.send_images([(digit(1, 100), "1")], home / "stream", correct=True)
    status = drain(home)
    assert [(c.images, c.probe) for c in status.classes[:2]] == [(20, "held_out"), (20, "eval")]


@pytest.mark.parametrize("undo_days", [90, 0])
def test_unlearning_with_a_purge_leaves_no_trace_of_the_photo(home, tmp_path, undo_days):
    week(home, tuesday("1", "2", "5"), undo_days=undo_days)
    # The lowest hash is a probe, whose embedding is kept.
    index = min(range(20, 40), key=lambda index: sha256(digit(5, index)).digest())
    digest = sha256(digit(5, index)).digest()
    assert holds(home / "state", digest)
    photos_in("erase", 5, [index, 99])
    said = call("unlearn erase", home)
    assert "Unlearned 1 photo" in said
    assert "99.png" in said
    rest = [each for each in tuesday("1", "2", "5") if each.value != digit(5, index)]
    never = week(tmp_path / "never", rest)
    assert counts(onceseen.status(home)) == counts(onceseen.status(never))
    for answer, expected in zip(answers(home), answers(never), strict=True):
        assert answer[:2] == pytest.approx(expected[:2], abs=0.03)
    assert holds(home, digest)
    assert onceseen.unlearn("erase", home, purge=True).restorable_versions == [5]
    assert not holds(home, digest)
    assert "Nothing was changed" in call("unlearn erase", home)


def test_a_later_lesson_holds_no_altered_copy_of_an_earlier_photo(home):
    teach(home, sealed_digits("few", [0, 1], train=range(2)))
    with Home(home) as opened:
        parts = dict(read_lesson(opened.blobs, opened.state().lessons[0]))
    teach(home, sealed_digits("tests", [0], train=(), test=[100]))
    assert holds(home, copy := parts["0"].altered[0].tobytes())
    onceseen.unlearn(photos_in("erase", 0, [0]), home, purge=True)
    assert not holds(home, copy)


def test_a_photo_in_a_batch_that_is_set_aside_is_not_said_to_be_unlearned(home):
    teach(home, MONDAY)
    with patch.object(Prototype, "learn", side_effect=MemoryError), pytest.raises(OnceseenError):
        teach(home, WEDNESDAY)
    assert "still waits in batch 2" in call(f"unlearn {photos_in('erase', 3, [40])} --purge", home)


def test_a_purge_reaches_back_to_before_a_relabel(home):
    onceseen.relabel(2, {5: "Alice"}, week(home, tuesday("1", "2", "5")))
    submit(home, "forget", name="Alice", purge=True)
    assert onceseen.status(home).restorable_versions == [1, 5]


def test_a_lesson_is_not_relabelled_while_its_names_are_about_to_change(home):
    submit(week(home, tuesday("1", "2", "5")), "rename", name="1", into="one", waits=False)
    with pytest.raises(OnceseenError, match="yet to rename 1 to one"):
        submit(home, "relabel", 2, pairs={"5": "1"}, waits=False)
    drain(home)
    assert counts(onceseen.relabel(2, {5: 1}, home))["one"] == 60
    assert onceseen.lessons(home)[1].classes == {"one": 40, "2": 20}


def test_a_named_sighting_is_not_cropped_twice(home):
    before = answers(week(home, [], crop=(0.1, 0.1, 0.7, 0.9)))
    image = CommandImage(sha256(data := digit(7, 0)).digest(), "camera", data)
    with Home(home) as opened:
        commands.submit(opened, Command(action="name", name="0"), [image])
    assert counts(drain(home))["0"] == 21
    photos_in("sorted/1", 7, [0])
    assert "relabel its lesson" in onceseen.learn("sorted", home, correct=True).skipped[-1].reason
    onceseen.unlearn("sorted", home)
    assert [each[:2] for each in answers(home)] == [each[:2] for each in before]


def test_a_photo_that_was_shrunk_on_its_way_is_unlearned(home, monkeypatch):
    monkeypatch.setenv("ONCESEEN_MAX_RECORD_BYTES", "100000")
    teach(home, MONDAY)
    Path("large.png").write_bytes(encoded(noise(0, 600)))
    assert counts(onceseen.learn("large.png", home, label="0"))["0"] == 21
    assert counts(onceseen.unlearn("large.png", home))["0"] == 20


def test_a_rollback_brings_a_lesson_back_and_it_can_be_undone_again(home, tmp_path):
    before = answers(week(home, tuesday("2", "0", "5")))
    onceseen.undo(2, home)
    submit(home, "rollback")
    assert answers(home) == before
    assert teach(home, tuesday("2", "0", "5")).records.duplicate == 60
    onceseen.undo(2, home)
    assert_same(home, week(tmp_path / "never", []))


def test_forgetting_a_class_takes_it_out_of_every_lesson(home, tmp_path):
    submit(week(home, tuesday("1", "2", "5")), "forget", name="5", purge=True)
    assert_same(home, week(tmp_path / "never", tuesday("1", "2", None)))
    assert not any(holds(home, sha256(digit(5, index)).digest()) for index in range(20, 40))


def test_the_list_says_what_each_lesson_was_and_did(home, tmp_path):
    teach(home, MONDAY)
    write(tmp_path / "topic", tuesday("2", "1", "5", test=[100]))
    status = drain(home, tmp_path / "topic", release_gate=False)
    first, second = json.loads(call("lessons list --json", home))
    assert (first["source"], first["accuracy_before"]) == ("local", None)
    assert second.pop("learned_at") > first["learned_at"]
    assert "sent as '1' look like others, most like '2'" in second.pop("warnings")[0]
    assert second == {
        "id": 2,
        "name": "tuesday",
        "source": str(tmp_path / "topic"),
        "author": None,
        "site": None,
        "classes": {"1": 20, "2": 20, "5": 20},
        "eval_images": {"1": 1, "2": 1, "5": 1},
        "undoable": True,
        "version": 2,
        "probe": status.probe,
        "accuracy": status.accuracy,
        "accuracy_before": None,
    }
    teach(home, WEDNESDAY, release_gate=False)
    assert onceseen.lessons(home)[2].accuracy_before == status.accuracy
    assert "1, 2, 5" in call("lessons list", home)


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("lessons undo 9", "no lesson 9"),
        ("lessons undo 1", "leave no class"),
        ("lessons undo 1 --class 7", "no class '7' in lesson 1"),
        ("lessons undo 1 --class=", "is empty"),
        ("lessons relabel 1 0", "has no '='"),
        ("lessons relabel 1 0=", "is empty"),
        ("lessons relabel 1 0=0", "change no label"),
        ("lessons relabel 1 0=1 0=2", "given twice"),
        ("unlearn nowhere", "no folder or file"),
        ("unlearn all", "at most 50 photos"),
    ],
)
def test_a_command_that_makes_no_sense_changes_nothing(home, line, why, monkeypatch):
    monkeypatch.setattr(unlearning, "MOST_PHOTOS", 50)
    for value in range(3):
        photos_in(f"all/{value}", value, range(20))
    teach(home, MONDAY)
    assert why in call(line, home)
    status = onceseen.status(home)
    assert (status.version, status.failed, status.unfinished) == (1, [], [])


def test_a_method_that_trains_a_network_names_rollback(home):
    teach(home, MONDAY, method="finetune", **QUICK)
    photos_in("sorted/1", 0, [0])
    for line in (
        "lessons undo 1",
        "lessons relabel 1 0=x",
        "unlearn sorted",
        "learn sorted --correct",
    ):
        said = call(line, home)
        assert "cannot subtract" in said
        assert "onceseen rollback" in said
    onceseen.send("sorted", home / "stream", correct=True)
    assert "cannot subtract" in drain(home).skipped[-1].reason
    assert [lesson.undoable for lesson in onceseen.lessons(home)] == [False]


def test_an_old_lesson_is_folded_in_every_version_and_changes_no_answer(home, tmp_path):
    teach(home, MONDAY)
    file = home / "state" / state_of(home).lessons[0].file.sha256
    with days_later(60):
        teach(home, tuesday("2", "0", "5") + WEDNESDAY, release_gate=False)
    before = answers(home)
    with days_later(91):
        assert drain(home).version == 3
    assert not file.exists()
    assert answers(home) == before
    assert [lesson.undoable for lesson in onceseen.lessons(home)] == [False, True, True]
    assert "part of the base" in call("lessons undo 1", home)
    submit(home, "rollback", 2)
    teach(home, WEDNESDAY)
    onceseen.undo(2, home)
    assert_same(home, week(tmp_path / "never", []))


def test_an_idle_trainer_folds_on_time(home, monkeypatch):
    teach(home, MONDAY)
    monkeypatch.setattr(collector, "_LONGEST_WAIT_SECONDS", 0)
    with Home(home) as opened:
        loop = Loop(opened, load_settings(home=home))
        with (
            days_later(91),
            patch.object(opened.lessons, "note_folded", side_effect=KeyboardInterrupt),
            pytest.raises(KeyboardInterrupt),
        ):
            next(loop.run([], drain=False))


def test_the_oldest_lessons_fold_when_the_budget_is_full(home, monkeypatch):
    teach(home, MONDAY)
    monkeypatch.setattr(fold, "UNDO_BYTES", state_of(home).lessons[0].file.size * 2.5)
    teach(home, tuesday("1", "2", "5") + WEDNESDAY)
    teach(home, sealed_digits("huge", range(10), train=range(60, 100)), release_gate=False)
    assert [lesson.undoable for lesson in onceseen.lessons(home)] == [False, True, True, False]


def test_with_no_undo_days_no_lesson_is_ever_written(home):
    with patch("onceseen_trainer.pipeline.draft.write_lesson", side_effect=AssertionError):
        week(home, tuesday("1", "2", "5"), undo_days=0)
    assert (state_of(home).base, state_of(home).lessons) == (None, ())
    assert [lesson.undoable for lesson in onceseen.lessons(home)] == [False] * 3


def test_an_earlier_version_keeps_no_copy_of_the_sums(home):
    teach(home, MONDAY)
    sums = home / "state" / state_of(home).learner.sha256
    assert teach(home, WEDNESDAY).restorable_versions == [1, 2]
    assert not sums.exists()


def test_a_damaged_lesson_stops_only_what_needs_it(home):
    week(home, tuesday("1", "2", "5"))
    file = home / "state" / state_of(home).lessons[1].file.sha256
    file.write_bytes(np.random.default_rng(0).bytes(1000))
    with pytest.raises(OnceseenError, match="is damaged"):
        onceseen.undo(2, home)
    submit(home, "discard")
    assert teach(home, sealed_digits("thursday", [6])).version == 4
    before = answers(home)
    with days_later(91):
        assert drain(home).faults == {}
    assert not file.exists()
    assert answers(home) == before


def test_the_commands_work_beside_a_running_trainer(home, tmp_path):
    week(home, tuesday("2", "0", "5"))
    photos_in("sorted/6", 5, range(20, 25))
    with server("train", "--home", home, log=tmp_path / "log") as trainer:
        trainer.wait_for("Waiting for images")
        assert counts(onceseen.relabel(2, {2: 1, 0: 2}, home))["1"] == 40
        assert counts(onceseen.learn("sorted", home, correct=True))["6"] == 5
        assert "6" not in counts(onceseen.unlearn("sorted", home))
        assert onceseen.undo(2, home).version == 7
        trainer.wait_for("Published version 7")
    assert_same(home, week(tmp_path / "never", []))
