"""The methods on an adapter."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

import onceseen
from onceseen import OnceseenError
from onceseen_protocol.models.runtime import OnnxHead
from onceseen_trainer.home.home import Home
from onceseen_trainer.learners.catalogue import METHODS
from onceseen_trainer.learners.contract import Glimpse
from onceseen_trainer.learners.trained.adapters.method import TEMPERATURE
from onceseen_trainer.learners.trained.training.descent import Step
from onceseen_trainer.pipeline.settings import load_settings
from tests.support.lessons import ADAPTERS, Pupil, examples, name_of
from tests.support.mechanisms import close
from tests.support.photos import digit, sealed_digits, teach
from tests.support.replays import replay
from tests.support.sightings import BLUE, RED, lesson


def second_batch(method, **settings):
    pupil = Pupil(method=method, backbone="adapter", **settings).learn([0, 1])
    points = pupil.method.begin(pupil.batch(*examples([2, 3], range(8))))
    pupil.method.prepare(points)
    with torch.no_grad():
        pupil.method.adapter.up += 0.01 * torch.randn_like(pupil.method.adapter.up)
    return pupil.method, Step(*next(points.epoch(16)), torch.zeros(()))


@pytest.mark.parametrize("settings", ADAPTERS, ids=name_of)
def test_it_starts_from_prototypes_answers_and_serves_what_it_trained(settings):
    def answers(**given):
        pupil = Pupil(**given).learn([0, 1, 2]).learn([3, 4])
        return OnnxHead(pupil.method.export_head()).run(pupil.embedded(examples(range(5))[0]))

    scores, familiarity = answers(method="prototype")
    untrained, trained = (answers(**settings, learning_rate=rate) for rate in (1e-12, 0.5))
    np.testing.assert_allclose(untrained[0], scores, atol=0.05)
    assert abs(trained[0] - scores).max() > 0.5
    np.testing.assert_allclose(trained[1], familiarity, atol=1e-4)


def test_pass_rehearses_noise_as_wide_as_a_class():
    method, step = second_batch("pass")
    offsets = step.images - method.adapter.means[step.targets]
    assert close(method.radius, offsets.square().mean().sqrt())
    method.losses(step)["prototypes"].backward()
    assert method.adapter.turns.grad[:2].any()


def test_il2a_raises_each_rival_by_the_variance_towards_it():
    method, _ = second_batch("il2a")
    head, old = method.adapter.head(), torch.tensor([1])
    towards = (head - head[1]).square() @ method.memory["variances"][1]
    at_mean = method.adapter(method.adapter.means[old])
    torch.testing.assert_close(
        method.semantic_logits(old), (at_mean + 1.25 * towards) / TEMPERATURE
    )


def test_il2a_has_no_pair_within_a_class():
    method, step = second_batch("il2a")
    same = Step(step.images[:1].expand(4, -1), step.targets[:1].expand(4), step.number)
    plain = cross_entropy(method.adapter(same.images) / TEMPERATURE, same.targets)
    assert method.losses(same)["classes"].item() == pytest.approx(plain.item(), abs=1e-6)
    assert method.losses(step)["classes"].isfinite()


def test_afc_po_holds_the_weights_that_mattered():
    method, step = second_batch("afc-po", penalty=2)
    change = (method.adapter.up - method.old_adapter.up).square()
    with torch.no_grad():
        method.anchors.importance["up"].fill_(3)
    assert close(method.losses(step)["held_weights"], 6 * change.sum())


def test_vae_rehearses_only_draws_that_are_typical_of_their_class():
    method, _ = second_batch("vae")
    means, targets = method.adapter.means, torch.zeros(3, dtype=torch.long)
    far = means[0] + 2 * method.radius * method.memory["distances"][0] * means[0] / means[0].norm()
    drawn = torch.stack([means[0], means[1], far])
    assert method.selected(drawn, targets).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("side", "given", "backbone"),
    [
        (640, {}, "adapter"),
        (32, {}, "small-cnn"),
        (640, {"pretrained": False}, "resnet18"),
        (640, {"backbone": "dense"}, None),
    ],
)
def test_it_is_the_default_for_photos_alone(side, given, backbone, monkeypatch, tiny_encoder):
    monkeypatch.delenv("ONCESEEN_ENCODER")
    cached = METHODS["prototype"].encoder_for(load_settings(encoder=str(tiny_encoder)))
    monkeypatch.setattr(type(METHODS["prototype"]), "encoder_for", lambda *_: cached)
    settings = load_settings(method="pass", device="cpu", **given)
    start = METHODS["pass"].start(settings, lambda: [Glimpse(side, False)])
    assert (start.chosen.get("backbone"), start.encoder is cached) == (
        backbone,
        backbone == "adapter",
    )


def test_a_home_publishes_only_heads_and_says_that_it_cannot_undo(home):
    def encoder():
        with Home(home) as opened:
            return opened.state().encoder

    assert teach(home, sealed_digits("a", [0]), method="il2a", backbone="adapter").version == 1
    first = encoder()
    assert teach(home, sealed_digits("b", [1, 2], range(20), range(100, 110))).accuracy > 0.7
    assert encoder() == first
    assert onceseen.Predictor(home).predict(digit(0, 0)).label == "0"
    with pytest.raises(OnceseenError, match="rollback"):
        onceseen.undo(onceseen.lessons(home)[0].id, home)


def test_a_replay_gives_them_the_encoder_of_prototype(digits):
    settings = {"backbone": "adapter", "epochs": 2}
    runs = replay(digits, method="prototype,pass,vae", settings=settings, tasks=2)
    assert {run.settings["encoder_identity"] for run in runs} == {
        runs[0].settings["encoder_identity"]
    }
    assert min(run.final_accuracy for run in runs) > runs[0].final_accuracy - 0.1
    assert "frozen, with an adapter" in Path("out/report.html").read_text()


def test_with_no_eval_photos_it_is_measured_and_swapped_labels_are_held_back(home):
    first = lesson("red", RED, range(12)) + lesson("blue", BLUE, range(12))
    status = teach(home, first, method="afc-po", backbone="adapter")
    assert (status.probe, status.accuracy) == ("held_out", 1)
    status = teach(home, lesson("red", BLUE, range(20, 32)) + lesson("blue", RED, range(20, 32)))
    assert (status.version, len(status.held_batches)) == (1, 1)


def test_a_later_lesson_has_its_own_rate_and_adds_to_a_classs_variances():
    pupil = Pupil(method="il2a", backbone="adapter", later_learning_rate=1e-5).learn([0, 1])
    before = pupil.method.memory["variances"][0].clone()
    pupil.learn([0], [40])
    assert pupil.method.recipe.learning_rate == 1e-5
    assert (pupil.method.memory["variances"][0] >= 0.96 * before).all()


def test_a_whole_network_says_that_it_ignores_a_preset_and_is_recorded_as_it_always_was(
    monkeypatch, caplog
):
    monkeypatch.delenv("ONCESEEN_ENCODER")
    settings = load_settings(method="pass", device="cpu", preset="fast")
    METHODS["pass"].start(settings, lambda: [Glimpse(32, False)])
    assert "ignores preset" in caplog.text
    assert not {"task", "tiles", "good"} & set(METHODS["pass"].shaping(settings, set()))
