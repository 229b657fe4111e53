import shutil
from pathlib import Path

import pytest

import onceseen
from onceseen import OnceseenError
from tests.support import parts, scenes
from tests.support.commands import call
from tests.support.crashes import cut_off_everywhere
from tests.support.onnx_encoders import write_encoder
from tests.support.photos import answers, counts, digit_records, seal, sealed_digits, teach
from tests.support.sightings import BLUE, KNOWN, RED, lesson

A, B, ALL, WHOLE = map(Path, ["a", "b", "all", "whole"])


def same_as(home):
    assert counts(onceseen.status(home)) == counts(onceseen.status(WHOLE))
    assert answers(home) == answers(WHOLE)


@pytest.mark.parametrize("method", ["prototype", "ranpac", "nearest-mean"])
def test_it_equals_one_home_however_often_it_is_repeated_and_whatever_has_folded(method):
    def both(home, records, **settings):
        teach(home, records, method=method, **settings)
        teach(WHOLE, records, method=method)

    both(A, sealed_digits("shared", [0, 1]))
    shutil.copytree(A, B)
    both(A, sealed_digits("x", [2, 3], test=range(100, 105)))
    both(B, sealed_digits("x", [3, 4], range(20, 40)))
    assert onceseen.combine([A, B], ALL).version == 1
    same_as(ALL)
    ids = [each.id for each in onceseen.lessons(ALL)]
    assert "nothing new" in call("combine b a a", ALL)

    both(A, sealed_digits("y", [5]), undo_days=0)
    both(B, sealed_digits("y", [0], range(20, 30)))
    both(ALL, sealed_digits("own", [6]))
    onceseen.combine([A, B], ALL)
    same_as(ALL)
    assert [each.id for each in onceseen.lessons(ALL)][:3] == ids
    onceseen.combine([ALL, B], "again")
    same_as("again")
    assert not any((ALL / "scratch").iterdir())


def test_what_a_site_mends_follows_and_what_is_renamed_here_stays():
    teach(A, sealed_digits("x", [0, 1]) + sealed_digits("y", [2]))
    teach(B, sealed_digits("x", [3, 4]))
    onceseen.set_metadata(3, {"sku": 7}, B)
    onceseen.combine([A, B], ALL)
    onceseen.rename(3, "three", ALL)
    onceseen.undo(2, A)
    status = onceseen.combine([A, B], ALL)
    assert counts(status) == dict.fromkeys(["0", "1", "three", "4"], 20)
    assert status.classes[2].metadata == {"sku": "7"}
    assert counts(onceseen.undo(home=ALL, source="b")) == {"0": 20, "1": 20}
    onceseen.rollback(home=ALL)
    assert "That leaves out b" in call("combine a", ALL)

    teach(
        B,
        digit_records(0, range(15, 25), "z") + digit_records(1, [0], "z", label="5") + [seal("z")],
    )
    said = call("combine a b", ALL)
    assert "5 photos will count twice" in said
    assert "differ on the label of 1 photo" in said
    teach(ALL, sealed_digits("own", [6]), undo_days=0)
    assert "old lessons of its own" in call("combine a b", ALL)


def test_a_sites_alias_and_metadata_leave_no_trace_once_they_no_longer_hold():
    teach(A, sealed_digits("x", [0, 1]))
    teach(B, sealed_digits("x", [2]))
    onceseen.set_metadata(0, {"sku": 7}, A)
    first = onceseen.combine([A, B], ALL).classes[1].id
    onceseen.rename(1, "one", A)
    renamed = onceseen.combine([A, B], ALL).classes[1]
    assert (renamed.name, renamed.id, renamed.aliases) == ("one", first, ["1"])
    teach(B, [*digit_records(4, range(9), "y", label="1"), seal("y")])
    onceseen.set_metadata(0, {"sku": None}, A)
    status = onceseen.combine([A, B], ALL)
    assert counts(status) == {"0": 20, "one": 20, "2": 20, "1": 9}
    assert not any(known.metadata or known.aliases for known in status.classes)


def test_unlike_homes_are_refused_by_name_and_one_name_for_two_things_is_noticed(
    station, tiny_encoder, monkeypatch
):
    monkeypatch.setenv("ONCESEEN_ENCODER", str(tiny_encoder))
    shared = [("1", KNOWN[0]), ("2", KNOWN[4]), ("3", KNOWN[9])]
    for home, colour, indices in [(A, RED, range(8)), (B, BLUE, range(8, 16))]:
        teach(home, [r for pair in [*shared, ("Jam", colour)] for r in lesson(*pair, indices)])
    (warning,) = onceseen.combine([A, B], ALL).history[-1].warnings
    assert warning.startswith("'Jam' looks like two different things at a and b.")

    teach(Path("fast"), lesson("1", RED, range(4)), crop="0,0,0.5,1")
    teach(Path("net"), sealed_digits("x", [0, 1]), method="finetune", backbone="dense", epochs=1)
    teach(Path("small"), lesson("1", RED, range(4)), **write_encoder(Path("own.onnx")))
    Path("text").write_text("text")
    for other, reason in {
        station: "a has the task classes, and station has flaws",
        "fast": "a has the setting crop None, and fast has",
        "small": r"a has the encoder \S*tiny .*, and small has \S*own",
        "net": "net has the method finetune, whose lessons cannot be added up",
        "text": "neither a home nor",
        "nowhere": "no trainer home in nowhere",
    }.items():
        with pytest.raises(OnceseenError, match=reason):
            onceseen.combine([A, other], "new")
        assert not Path("new").exists()


def test_a_combination_that_is_cut_off_is_finished_by_its_repeat(tmp_path):
    for home, value in {A: 0, B: 1}.items():
        teach(home, sealed_digits("x", [value], range(4)))
    moments = cut_off_everywhere(tmp_path / "all", lambda: onceseen.combine([A, B], ALL))
    expected = answers(ALL)
    for put_back in moments[1::3]:
        put_back()
        assert onceseen.combine([A, B], ALL).version == 1
        assert answers(ALL) == expected


def test_objects(trays):
    more = scenes.scenes("more", range(20, 24), ("red", "purple"))
    teach(shutil.copytree(trays, B), more)
    onceseen.combine([trays, B], ALL)
    assert counts(onceseen.status(ALL)) == counts(onceseen.status(B))
    scenes.assert_same(ALL, B)


def test_flaws(station, tiny_dinov2):
    teach(
        B,
        parts.plates("a", range(30, 46), product="brass"),
        task="flaws",
        encoder=str(tiny_dinov2),
        undo_days=0,
    )
    teach(station, parts.plates("rust", [50], "rust"))
    assert len(onceseen.combine([station, B], ALL).products) == 2
    assert parts.scores(ALL) == parts.scores(station)
    assert (
        parts.verdicts(ALL, product="brass")[0].flaw_score
        == parts.verdicts(B, product="brass")[0].flaw_score
    )
