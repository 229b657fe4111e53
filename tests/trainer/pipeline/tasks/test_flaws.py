"""Teaching a home to inspect parts, and putting it right."""

import random
import shutil
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

import onceseen
from onceseen_protocol.boxes import overlaps
from onceseen_protocol.records import LabelledImage, Record
from onceseen_trainer.home.home import Home
from onceseen_trainer.pipeline.total import Total
from tests.support.commands import call
from tests.support.crashes import check_store, cut_off_everywhere
from tests.support.parts import labels, plate, plates, scores, verdicts, write_plates
from tests.support.photos import counts, drain, submit, teach, write


def test_good_parts_are_enough_and_the_budget_holds_on_others(station):
    for seed, found in enumerate(verdicts(station, "rust", range(900, 906)), 900):
        assert (found.flawed, found.label, found.unknown) == (True, "unknown", True)
        assert overlaps(found.regions[0].box, plate(seed, "rust")[1]) > 0.3
    good = verdicts(station, seeds=range(900, 1000))
    assert sum(each.flawed for each in good) < 15
    assert all(each.flawed or (each.label, each.regions) == ("good", []) for each in good)
    assert drain(station, reject_budget=0.5).thresholds.reject_budget == 0.5
    assert 25 < sum(each.flawed for each in verdicts(station, seeds=range(900, 1000))) < 75


def test_a_named_flaw_scores_higher_and_a_new_kind_is_still_caught(station):
    before = verdicts(station, "rust")
    teach(station, plates("a", [50, 51], "rust") + plates("b", [52], "mould"))
    assert all(
        a.flaw_score < b.flaw_score for a, b in zip(before, verdicts(station, "rust"), strict=True)
    )
    found = {mark: labels(station, mark) for mark in ("rust", "mould", "ink")}
    assert found == {"rust": {"rust"}, "mould": {"mould"}, "ink": {"unknown"}}
    onceseen.pause("rust", station)
    assert labels(station, "rust") == {"unknown"}


def test_a_box_says_which_of_two_marks_is_the_flaw(station):
    box = plate(50, "ink")[1]
    image = Image.open(write_plates(Path("photos"), [50], "ink") / "50.jpg")
    image.paste((230, 30, 20), (0, 0, 40, 40))
    assert not overlaps(box, [0, 0, 0.3, 0.3]).any()
    onceseen.send_images([(image, [{"label": "ink", "box": box}])], station / "stream")
    drain(station)
    assert (labels(station, "ink"), labels(station, "rust")) == ({"ink"}, {"unknown"})


def test_a_second_product_changes_nothing_for_the_first(station):
    tests = plates("a", range(100, 120), split="eval") + plates(
        "b", range(120, 130), "rust", split="eval"
    )
    first, before = teach(station, tests), scores(station)
    assert (first.good_images, first.flawed_images, first.missed, first.auroc) == (20, 10, 0, 1)
    assert (first.cautions, first.eval_only_labels) == ([], [])
    assert all(each.flawed for each in verdicts(station, product="brass"))
    long = {"product": "brass", "size": (224, 500)}
    status = teach(station, plates("c", range(16), **long) + plates("d", [50], "mould", **long))
    assert (scores(station), status.products[0], status.forgetting) == (
        before,
        first.products[0],
        0,
    )
    assert (labels(station, "mould", **long), "good" in labels(station, **long)) == (
        {"mould"},
        True,
    )


def test_flawed_photos_in_a_good_lesson_are_named_and_a_whole_lesson_of_them_is_held(
    station, home, inspecting
):
    mixed = plates("a", range(30, 48))[:-1] + plates("a", [50, 51], "rust", "good")[:-1]
    for own in (home, station):
        (finding,) = teach(own, mixed).history[-1].findings
        assert set(finding.photos) == {"rust/50.jpg", "rust/51.jpg"}
        assert "rust/50.jpg" in call("status", own)
    teach(station, plates("b", [52], "mould"))
    status = teach(station, plates("c", range(60, 70), "mould", "good"))
    assert ("contradiction", "mould") in [(each.kind, each.rival) for each in status.held.findings]


def test_the_gate_holds_a_lesson_that_hides_a_flaw(station):
    teach(station, plates("a", range(100, 120), "rust", split="eval"))
    status = teach(station, plates("b", range(50, 56), "rust", "good"))
    assert "harm" in [each.kind for each in status.held.findings]
    assert labels(station, "rust") == {"unknown"}


def test_eval_photos_raise_a_threshold_that_the_lessons_set_too_low(station):
    before = onceseen.status(station).products[0].threshold
    paths = sorted(write_plates(Path("photos"), range(100, 130)).iterdir())
    darker = [Image.open(path).point(lambda value: value * 0.6) for path in paths]
    onceseen.send_images([(image, "good") for image in darker], station / "stream", split="eval")
    status = drain(station)
    assert status.products[0].threshold > before
    assert status.false_alarms < 0.1


def test_too_few_photos_are_called_so(inspecting, home):
    status = teach(home, plates("a", [0]))
    assert (status.false_alarms, status.missed, status.auroc, len(status.cautions)) == (
        None,
        None,
        None,
        3,
    )
    assert "only 1 good photo" in call("status", home)


class Line:
    """Its record of each version is a dictionary from a photo to its label and its lesson. A photo
    is a seed and a mark."""

    def __init__(self, home, seed):
        self.home, self.chance, self.seeds = home, random.Random(seed), iter(range(30, 900))
        self.versions = [{}, {(seed, None): ("good", 1) for seed in range(24)}]
        threshold = onceseen.status(home).products[0].threshold
        self.odd = {
            m: verdicts(home, m, [900])[0].flaw_score * threshold for m in ("rust", "mould")
        }

    @property
    def known(self):
        return self.versions[-1]

    def later(self):
        return sorted(((p, each) for p, each in self.known.items() if each[1] > 1), key=str)

    def send(self, photos, correct=False):
        pairs = [(plate(*photo)[0], label) for photo, label in photos.items()]
        onceseen.send_images(pairs, self.home / "stream", correct=correct)
        drain(self.home, release_gate=False)

    def teach(self):
        marks = self.chance.choices([None, "rust", "mould"], k=3)
        photos = {(next(self.seeds), m): self.chance.choice([m or "good", "good"]) for m in marks}
        self.send(photos)
        lesson = onceseen.lessons(self.home)[-1].id
        return self.known | {photo: (label, lesson) for photo, label in photos.items()}

    def undo(self, photo, label, lesson):
        onceseen.undo(lesson, self.home)
        return {photo: each for photo, each in self.known.items() if each[1] != lesson}

    def relabel(self, photo, label, lesson):
        onceseen.relabel(
            lesson, {label: (new := "other" if label == "good" else "good")}, self.home
        )
        return {
            p: (new, lesson) if each == (label, lesson) else each for p, each in self.known.items()
        }

    def correct(self, photo, label, lesson):
        self.send({photo: (new := "other" if label == "good" else "good")}, correct=True)
        return self.known | {photo: (new, lesson)}

    def unlearn(self, photo, label, lesson):
        Path("photo.jpg").write_bytes(plate(*photo)[0])
        onceseen.unlearn("photo.jpg", self.home)
        return {other: each for other, each in self.known.items() if other != photo}

    def rollback(self, *_):
        submit(self.home, "rollback", version := onceseen.status(self.home).restorable_versions[-2])
        return self.versions[version]

    def check(self):
        """A mark is odd unless a photo that is good now has it."""
        wanted = Counter(label for label, _ in self.known.values())
        assert counts(onceseen.status(self.home)) == wanted
        with Home(self.home) as home:
            total = Total.of(home.blobs, home.setup(), home.state())
        banks = total.learner.banks
        samples = {
            n: sum(len(g.samples) for g in banks[at].groups) for at, n in enumerate(total.images)
        }
        assert samples == wanted
        for mark in ("rust", "mould"):
            seeds = [
                s for (s, its), (label, _) in self.known.items() if (its, label) == (mark, "good")
            ]
            # Marks that were taught as good move the threshold, so this goes by the bare score.
            threshold = onceseen.status(self.home).products[0].threshold
            for found in verdicts(self.home, mark, seeds or [900]):
                assert (found.flaw_score * threshold > self.odd[mark] / 2) == (not seeds)


def test_any_history_gives_the_banks_of_what_remains(station):
    line, steps = Line(station, 0), ["undo", "relabel", "correct", "unlearn", "rollback"] * 3
    line.chance.shuffle(steps)
    for step in steps:
        while len(line.later()) < 5:
            line.versions.append(line.teach())
            line.check()
        photo, (label, lesson) = line.chance.choice(line.later())
        line.versions.append(getattr(line, step)(photo, label, lesson))
        line.check()


def test_undoing_and_relabelling_give_the_very_model_of_the_right_lessons(station):
    right = shutil.copytree(station, "right")
    good, mould = plates("a", range(30, 40)), plates("c", [51, 52], "mould")
    teach(Path(right), good + mould)
    wrong = plates("x", [50], "rust", "good") + good + plates("c", [51, 52], "mould", "good")
    teach(station, wrong)
    onceseen.undo(2, station)
    assert scores(station) != scores(right)
    onceseen.relabel(4, {"good": "mould"}, station)
    assert scores(station) == scores(right)


@pytest.mark.parametrize("undo_days", [0, 90])
def test_a_flawed_photo_that_was_taught_as_good_can_be_corrected(station, undo_days):
    teach(station, plates("a", [50], "rust", "good"), undo_days=undo_days)
    assert verdicts(station, "rust", [50])[0].label == "good"
    call(f"learn {write_plates(Path('photos/rust'), [50], 'rust').parent} --correct", station)
    assert (labels(station, "rust"), counts(onceseen.status(station))) == (
        {"rust"},
        {"good": 24, "rust": 1},
    )


@pytest.mark.parametrize("line", ["train --once", "lessons undo 2", "unlearn photo.jpg"])
def test_a_kill_at_any_write_ends_with_the_same_model(inspecting, line):
    home, long = Path("site/home"), {"size": (224, 300)}
    teach(home, plates("a", range(3), **long) + plates("b", [50], "rust"))
    Path("photo.jpg").write_bytes(plate(1, **long)[0])
    if line.startswith("train"):
        write(home / "stream", plates("c", [3], **long))
    moments = cut_off_everywhere(home.parent, lambda: call(line, home))
    wanted = counts(onceseen.status(home)), scores(home)
    assert wanted[0] != {"good": 3, "rust": 1}
    for put_back in moments:
        put_back()
        check_store(home)
        call(line, home)
        assert (counts(onceseen.status(home)), scores(home)) == wanted
        assert not list(home.glob("spool/*"))


def test_the_good_label_may_be_renamed_and_is_never_lost(station):
    teach(station, plates("a", [50], "rust"))
    for line in (
        "classes forget good",
        "classes pause good",
        "classes merge good rust",
        "lessons undo 1",
    ):
        assert "needs photos of good parts" in call(line, station)
    before = scores(station)
    onceseen.rename("good", "OK", station)
    assert scores(station) == [("OK", before[0][1]), *before[1:]]
    assert (
        counts(teach(station, plates("b", [30], label="Good") + plates("c", [31], label="OK")))[
            "OK"
        ]
        == 26
    )


def test_a_new_home_takes_its_tiles_from_its_photos(inspecting, home):
    write_plates(Path("photos/fine"), range(2), size=(900, 600))
    assert "give it with --good" in call("learn photos", home)
    assert not home.exists()
    call("learn photos --good fine", home)
    (found,) = verdicts(home, "rust", [900], size=(900, 600))
    assert overlaps(found.regions[0].box, plate(900, "rust", size=(900, 600))[1]) > 0.3
    with Home(home) as opened:
        assert opened.setup().preprocessing.tiles == 2


def test_a_flaw_that_comes_before_any_good_part_is_not_lost(inspecting, home):
    with pytest.raises(onceseen.OnceseenError, match="needs photos of good parts"):
        teach(home, plates("a", [50], "rust"))
    teach(home, plates("b", range(8)))
    assert counts(onceseen.retry(home)) == {"good": 8, "rust": 1}


def test_a_record_with_bad_boxes_teaches_a_class_and_no_flaw(station, tiny_encoder, home):
    headers = ("label", b"rust"), ("boxes", b'[{"label": "rust", "box": [10, 20, 30, 40]}]')
    records = [
        Record(plate(50, "rust")[0], headers),
        LabelledImage(plate(51)[0], "", boxes=()).to_record(),
    ]
    assert counts(teach(home, records, encoder=str(tiny_encoder))) == {"rust": 1}
    status = teach(station, records)
    assert (counts(status), "pixels" in status.skipped[0].reason) == ({"good": 25}, True)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--method prototype", "cannot inspect parts"),
        ("--preset fast", "needs DINOv2 as it is"),
        ("--task classes --good OK", "Give --task flaws"),
        ("--task classes --method patch-bank", "is for --task flaws"),
    ],
)
def test_what_cannot_inspect_is_refused(inspecting, home, flags, reason):
    write_plates(Path("photos/good"), [0])
    assert reason in call(f"learn photos {flags}", home)
    assert not home.exists()


def test_a_stray_in_the_first_lesson_is_named(inspecting, home):
    mixed = plates("a", range(10))[:-1] + plates("a", [77], product="brass")[:-1]
    assert teach(home, mixed).history[-1].findings[0].photos == ("good/77.jpg",)
