"""A version goes to a few nodes first, and to the rest once its live accuracy holds."""

from pathlib import Path

import httpx
import pytest

import onceseen
from onceseen_trainer.pipeline.settings import load_settings
from onceseen_trainer.service.rollout import Tally, live_tallies, proven_version
from tests.support.photos import digit, sealed_digits, teach
from tests.support.processes import served_version, server, wait_until
from tests.support.prometheus import prometheus


def stable_in(store, **settings):
    return onceseen.Predictor(store, pin_version="stable", **settings).predict(digit(0, 0)).version


def test_the_stable_version_is_spared_mended_mirrored_and_follows_a_rollback_or_a_purge(home):
    def learn(value):
        records = sealed_digits("a", [value], range(4))
        return teach(home, records, keep_versions=2, keep_seconds=1e-9, publish_to="copy")

    def stable():
        found = stable_in("copy", public_key_file=home / "public-key.pem")
        assert stable_in(home) == found
        return found

    learn(0)
    learn(1)
    assert stable() == 2
    onceseen.promote(home=home)
    for value in (2, 3, 4):
        learn(value)
    (home / "models" / "stable.json").unlink()
    assert "stable.json" in onceseen.status(home).faults["store"]
    assert (learn(5).stable_version, stable()) == (2, 2)
    onceseen.promote(6, home)
    with pytest.raises(onceseen.OnceseenError, match="rollback 5"):
        onceseen.promote(5, home)
    assert (onceseen.rollback(5, home).version, stable()) == (7, 7)
    assert (onceseen.forget(0, home, purge=True).version, stable()) == (8, 8)


@pytest.mark.parametrize(
    ("second", "third", "outcome"),
    [
        ((88, 100), (0, 0), 2),
        ((90, 100), (190, 200), 3),
        ((50, 50), (9, 9), None),
        ((80, 100), (0, 0), "worse"),
    ],
)
def test_the_newest_with_enough_feedback_is_promoted_unless_it_is_worse(second, third, outcome):
    status = onceseen.Status.model_construct(
        stable_version=1, restorable_versions=[1, 2, 3], history=[]
    )
    tallies = {1: Tally(900, 1000), 2: Tally(*second), 3: Tally(*third)}
    if outcome == "worse":
        with pytest.raises(onceseen.OnceseenError, match=r"80.0% of 100 answers"):
            proven_version(status, tallies, None)
    else:
        assert proven_version(status, tallies, None)[0] == outcome


def test_a_version_whose_lesson_was_undone_is_not_promoted(home):
    teach(home, sealed_digits("a", [0]) + sealed_digits("b", [1]))
    onceseen.promote(1, home)
    tallies = dict.fromkeys([1, 2], Tally(90, 100))
    assert proven_version(onceseen.status(home), tallies, None)[0] == 2
    assert proven_version(onceseen.undo(2, home), tallies, None)[0] is None


def test_from_feedback_through_prometheus_to_the_other_nodes(home, tmp_path, prometheus_installed):
    teach(home, sealed_digits("a", [0, 1]))
    onceseen.promote(home=home)
    status = teach(home, sealed_digits("b", [2]))
    with (
        server("serve", "--home", home, log=Path("first"), feedback="none") as first,
        server(
            "serve", "--home", home, "--pin-version", "stable", log=Path("rest"), feedback="none"
        ) as rest,
        prometheus(tmp_path, first=first.url, rest=rest.url) as query,
        httpx.Client() as client,
    ):
        wait_until(lambda: [served_version(first), served_version(rest)] == [2, 1])

        def ask(node):
            return client.post(f"{node.url}/predict", content=digit(0, 0)).json()["id"]

        ask(first), ask(rest)
        wait_until(lambda: len(query("onceseen_feedback_total")) == 4)
        url = query.args[0]
        assert onceseen.promote(home=home, prometheus=url).stable_version == 1
        for node in (first, rest):
            for number in range(100):
                client.post(
                    f"{node.url}/feedback", json={"id": ask(node), "label": int(number < 10)}
                )
        wait_until(lambda: query("sum(onceseen_feedback_total)") == [({}, 200)])
        tallies = live_tallies(url, status.home_id, load_settings())
        assert [each.accuracy for each in tallies.values()] == pytest.approx([0.9, 0.9])
        assert onceseen.promote(home=home, prometheus=url).stable_version == 2
        wait_until(lambda: served_version(rest) == 2)
