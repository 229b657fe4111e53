"""Whatever was taught and put right, the model is the one that what remains would have taught."""

import random
import time
from collections import Counter
from functools import cache
from hashlib import sha256
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import onceseen
from onceseen_protocol.images import Preprocessing, decode
from onceseen_protocol.models.runtime import softmax
from onceseen_trainer.home import lessons as lessons_table
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.parts import Part
from onceseen_trainer.home.state import Setup, State
from onceseen_trainer.learners.catalogue import KeptSettings
from onceseen_trainer.learners.pretrained.prototype import Prototype
from onceseen_trainer.learners.statistics import Statistics
from onceseen_trainer.pipeline.draft import Draft, Moves
from onceseen_trainer.pipeline.newest_model import NewestModel
from onceseen_trainer.pipeline.total import Total
from tests.support.photos import counts, digit, digit_records, drain, seal, submit, teach

PHOTOS = [(value, index) for value in range(4) for index in range(15)]
STEPS = "teach", "undo", "relabel", "correct", "unlearn", "merge", "rename", "rollback", "fold"


def taught_directly(rows, labels, order):
    learner = Prototype({})
    learner.add(np.stack(rows), np.array([order.index(label) for label in labels]))
    return learner


def assert_same_sums(learner, expected, tolerance):
    for name, tensor in expected.tensors().items():
        np.testing.assert_allclose(learner.tensors()[name], tensor, rtol=0, atol=tolerance)


class Shop:
    """Its record of each version is a dictionary from a photo to its label and its lesson.
    No step touches the class "anchor", so there is always one."""

    def __init__(self, home, seed):
        self.home, self.chance, self.names = home, random.Random(seed), [*"abcd"]
        teach(home, [*digit_records(9, range(8), "first", label="anchor"), seal("first")])
        self.versions = [{}, {(9, index): ("anchor", 1) for index in range(8)}]
        self.folded, self.taught_at = set(), {1: time.time()}
        with Home(home) as opened:
            model = NewestModel().of(opened)
        how = model.manifest.preprocessing
        self.embed = cache(lambda photo: model.encoder.embed(decode(digit(*photo), how)))

    @property
    def known(self):
        return self.versions[-1]

    def some(self, choices, most):
        return self.chance.sample(choices, min(self.chance.randint(1, most), len(choices)))

    def own(self, lesson=None):
        return sorted({n for n, its in self.known.values() if lesson in (None, its)} - {"anchor"})

    def fresh_or_known(self):
        """Never an alias, which the tests of classes cover."""
        return self.chance.choice([*self.own(), f"new {len(self.versions)}"])

    def lesson(self):
        separate = sorted({lesson for _, lesson in self.known.values()} - self.folded - {1})
        return self.chance.choice(separate) if separate else None

    def send(self, labels, correct=False):
        pairs = [(digit(*photo), label) for photo, label in labels.items()]
        onceseen.send_images(pairs, self.home / "stream", correct=correct)
        drain(self.home, release_gate=False, keep_versions=4)

    def mapped(self, renamed, lesson=None):
        moved = {
            photo: (renamed.get(label, label) if lesson in (None, its) else label, its)
            for photo, (label, its) in self.known.items()
        }
        return {photo: each for photo, each in moved.items() if each[0]}

    def teach(self):
        photos = self.some([photo for photo in PHOTOS if photo not in self.known], 16)
        if labels := {photo: self.fresh_or_known() for photo in photos}:
            self.send(labels)
            self.taught_at[lesson := onceseen.lessons(self.home)[-1].id] = time.time()
            return self.known | {photo: (label, lesson) for photo, label in labels.items()}
        return None

    def undo(self):
        if lesson := self.lesson():
            only = self.chance.choice([None, *self.own(lesson)[:1]])
            onceseen.undo(lesson, self.home, label=only)
            return self.mapped(dict.fromkeys([only] if only else self.own()), lesson)
        return None

    def relabel(self):
        lesson = self.lesson()
        pairs = {old: self.fresh_or_known() for old in self.own(lesson)}
        if lesson and any(old != new for old, new in pairs.items()):
            onceseen.relabel(lesson, pairs, self.home)
            return self.mapped(pairs, lesson)
        return None

    def correct(self):
        photos = self.some([photo for photo in PHOTOS if photo in self.known], 8)
        moved = {photo: (self.fresh_or_known(), self.known[photo][1]) for photo in photos}
        if self.known | moved != self.known:
            self.send({photo: label for photo, (label, _) in moved.items()}, correct=True)
            return self.known | moved
        return None

    def unlearn(self):
        if photos := self.some([photo for photo in PHOTOS if photo in self.known], 6):
            for photo in photos:
                Path(f"{photo}.png").write_bytes(digit(*photo))
            onceseen.unlearn([f"{photo}.png" for photo in photos], self.home)
            return {photo: each for photo, each in self.known.items() if photo not in photos}
        return None

    def merge(self):
        if len(self.own()) > 1:
            name, into = self.chance.sample(self.own(), 2)
            submit(self.home, "merge", name=name, into=into)
            return self.mapped({name: into})
        return None

    def rename(self):
        for name in self.some(self.own(), 1):
            submit(self.home, "rename", name=name, into=(new := f"new {len(self.versions)}"))
            return self.mapped({name: new})
        return None

    def rollback(self):
        version = self.chance.choice(onceseen.status(self.home).restorable_versions)
        submit(self.home, "rollback", version)
        return self.versions[version]

    def fold(self):
        """A lesson and all before it, whether or not the current version has them."""
        newest = self.chance.choice(sorted(self.taught_at))
        then = self.taught_at[newest] + 90 * 86_400
        with patch.object(lessons_table, "time", **{"time.return_value": then}):
            drain(self.home)
        self.folded |= {lesson for lesson in self.taught_at if lesson <= newest}

    def check(self):
        status, labels = onceseen.status(self.home), [each[0] for each in self.known.values()]
        assert (status.version, counts(status)) == (len(self.versions) - 1, Counter(labels))
        listed = {each.id: (each.classes, each.undoable) for each in onceseen.lessons(self.home)}
        assert listed == {
            lesson: (
                Counter(label for label, its in self.known.values() if its == lesson),
                lesson not in self.folded,
            )
            for _, lesson in self.known.values()
        }
        order = list(counts(status))
        expected = taught_directly([*map(self.embed, self.known)], labels, order)
        with Home(self.home) as home:
            total, model = Total.of(home.blobs, home.setup(), home.state()), NewestModel().of(home)
            hashes = {photo: sha256(digit(*photo)).digest() for photo in PHOTOS}
            found = {photo: home.images.find(digest) for photo, digest in hashes.items()}
        assert {p: (r.label, r.lesson) for p, r in found.items() if r} == {
            photo: each for photo, each in self.known.items() if photo in PHOTOS
        }
        assert_same_sums(total.learner, expected, 1e-9)
        for label in total.probes.probes:
            own = {self.embed(p).tobytes() for p, each in self.known.items() if each[0] == label}
            assert {row.tobytes() for row in total.probes.embeddings(label, None)} <= own
        for embedding in (self.embed((value, 120)) for value in range(4)):
            scores = expected.scores(None, embedding[None])[0]
            shares = softmax(scores * status.thresholds.confidence_scale)
            for each in model.judge(embedding).top:
                assert each.confidence == pytest.approx(shares[order.index(each.label)], abs=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_mistakes_and_corrections(home, seed):
    shop, done = Shop(home, seed), Counter()
    while len(done) < len(STEPS) or done.total() < 30:
        step = shop.chance.choice([*STEPS, "teach", "teach"])
        if after := getattr(shop, step)():
            shop.versions.append(after)
        if after or step == "fold":
            done[step] += 1
            shop.check()


def test_a_thousand_steps_do_not_drift(tmp_path):
    chance = np.random.default_rng(0)
    setup = Setup(learning=KeptSettings(), preprocessing=Preprocessing(width=8, height=8))
    draft, lessons = Draft(Blobs(tmp_path), setup, State()), {}

    def parts(pairs):
        grouped = {label: [row for its, row in pairs if its == label] for label, _ in pairs}
        return {n: Part(Statistics.of(np.stack(rows), True)) for n, rows in grouped.items()}

    for number in range(1000):
        step = chance.integers(4) if len(lessons) > 3 else 0
        old = int(chance.choice(list(lessons))) if lessons else None
        if step == 0:
            # A large mean is what makes subtraction lose digits.
            rows = chance.standard_normal((chance.integers(2, 60), 24)) + 10
            lessons[number] = [(str(chance.integers(4)), row) for row in rows]
            draft.total.add(parts(lessons[number]).items())
            draft.keep_lesson(number, parts(lessons[number]).items())
        elif step == 1:
            draft.relabel([old], lambda _: None)
            del lessons[old]
        elif step == 2:
            renamed = dict(zip("0123", map(str, chance.integers(4, size=4)), strict=True))
            draft.relabel([old], renamed.get)
            lessons[old] = [(renamed[label], row) for label, row in lessons[old]]
        else:
            leaving = lessons[old][:5]
            joining = [(str(chance.integers(4)), row) for _, row in leaving[:3]]
            draft.move({old: Moves(parts(leaving), parts(joining))})
            lessons[old] = lessons[old][5:] + joining
    labels, rows = zip(*(pair for pairs in lessons.values() for pair in pairs), strict=True)
    expected = taught_directly(rows, labels, list(draft.total.images))
    assert_same_sums(draft.total.learner, expected, 1e-12 * expected.tensors()["scatter"].max())
