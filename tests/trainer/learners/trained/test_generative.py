"""The methods that rehearse generated images."""

import math

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from onceseen_trainer.learners.trained.generative import abd, conditional_vae, r_dfcil
from onceseen_trainer.learners.trained.training.augmentation import as_images
from onceseen_trainer.learners.trained.training.losses import with_margin
from tests.support.lessons import Pupil
from tests.support.mechanisms import close, logits_of, second_batch


@pytest.mark.parametrize(("degrees", "psi"), [(0, 1), (30, 0.5), (90, -1), (120, -1.5), (180, -3)])
def test_l_softmax_doubles_the_angle_of_the_true_class_only(degrees, psi):
    angle = math.radians(degrees)
    features, weights = 2 * torch.tensor([[math.cos(angle), math.sin(angle)]]), 3 * torch.eye(2)
    for blend in (0, 4):
        true = 6 * (blend * math.cos(angle) + psi) / (1 + blend)
        logits = with_margin(features, weights, torch.tensor([0]), blend)
        assert logits[0].tolist() == pytest.approx([true, 6 * math.sin(angle)], abs=1e-5)


@pytest.mark.parametrize("variant", ["paper", "tuned"])
def test_the_margin_has_a_switch(variant):
    for margin in (True, False):
        method, step, terms = second_batch("vae", variant=variant, vae_margin=margin)
        plain = cross_entropy(logits_of(method.network, step.images), step.targets)
        assert close(terms["classes"], plain) != margin


def test_selection_keeps_only_images_as_near_to_a_class_mean_as_real_ones():
    def share_within_bounds(selection):
        method, _, _ = second_batch("vae", variant="paper", vae_selection=selection, epochs=30)
        bounds = method.memory["distances"]
        bounds[:, 1] = bounds.mean(1)
        pixels, targets = method.generate(2, 50)
        features = method.old_network.backbone(as_images(torch.tensor(pixels)))
        distances = (features - method.memory["means"][targets]).norm(dim=1)
        least, greatest = bounds[targets].T
        return ((distances > 0.97 * least) & (distances < 1.03 * greatest)).float().mean()

    assert share_within_bounds(True) == 1 > share_within_bounds(False)


def test_drawing_ends_when_a_class_cannot_fill_its_quota():
    method, _, _ = second_batch("vae", variant="paper")
    method.memory["distances"][:] = 0
    assert len(method.generate(2, 50)[1]) == 0


@pytest.mark.parametrize("convolutional", [False, True])
def test_our_vae_holds_its_drawings_of_old_classes(convolutional, monkeypatch):
    def change():
        settings = {"method": "vae", "vae_convolutional": convolutional, "epochs": 20}
        method = Pupil(**settings).learn([0, 1]).learn([2, 3]).method
        old = torch.arange(2).repeat(50)
        latents = method.latents(old)
        now, before = (a.decode(latents, old) for a in (method.autoencoder, method.old_autoencoder))
        return (now.sigmoid() - before.sigmoid()).square().mean()

    held = change()
    monkeypatch.setattr(conditional_vae, "HOLD_WEIGHT", 0)
    assert held < change() / 2


def test_dgr_weighs_real_and_replayed_images_by_their_share_of_the_classes(monkeypatch):
    method, step, _ = second_batch("dgr", [2], variant="paper")
    drawn, labels = method.replayed(50)
    assert torch.equal(labels, logits_of(method.old_network, drawn).argmax(1))
    monkeypatch.setattr(method, "_both_losses", lambda *_: torch.ones(()))
    terms = method.losses(step)
    assert (terms["real"].item(), terms["replayed"].item()) == pytest.approx((1 / 3, 2 / 3))


def test_dgr_teaches_its_generator_its_own_drawings():
    method, _, terms = second_batch("dgr")
    terms["replayed"].backward()
    assert all(weight.grad.any() for weight in method.autoencoder.decoder.parameters())
    assert all(weight.grad is None for weight in method.old_autoencoder.parameters())


def test_abd_measures_how_far_dreams_are_from_batch_norms_statistics():
    norm, maps = torch.nn.BatchNorm2d(3), 2 * torch.randn(5, 3, 4, 4) + 1
    variance, mean = torch.var_mean(maps, (0, 2, 3), correction=0)
    known, dreamed = (torch.distributions.Normal(*p) for p in [(0, 1), (mean, variance.sqrt())])
    assert close(abd.mismatch(norm, maps), torch.distributions.kl_divergence(known, dreamed).mean())


def test_abd_keeps_its_global_loss_from_the_backbone():
    method, _, terms = second_batch("abd")
    terms["balance"].backward()
    assert method.network.head.weight.grad.any()
    assert all(weight.grad is None for weight in method.network.backbone.parameters())


def test_r_dfcil_holds_angles_which_a_shift_turn_or_scale_keeps():
    triangle = torch.tensor([[0.0, 0], [1, 0], [1, 1]])
    assert r_dfcil.angles(triangle)[[0, 1], [1, 0], 2].tolist() == pytest.approx([0.5**0.5, 0])
    moved = 3 * triangle.flip(1) + 5
    torch.testing.assert_close(r_dfcil.angles(moved), r_dfcil.angles(triangle))


def test_r_dfcil_holds_old_logits_on_dreams_and_then_balances_the_head_alone(monkeypatch):
    method, step, _ = second_batch("r-dfcil", [2, 3, 4, 5], penalty=2)
    dreams = torch.rand_like(step.images)
    monkeypatch.setattr(method.generator, "forward", lambda _: dreams)
    new, old = (logits_of(network, dreams) for network in (method.network, method.old_network))
    weight = 2 * math.log2(3) * math.sqrt(2 / 4)
    assert close(method.losses(step)["drift"], weight * (new[:, :2] - old).abs().mean())
    sum(method.balancing(step).values()).backward()
    assert method.network.head.weight.grad.any()
    assert all(weight.grad is None for weight in method.network.backbone.parameters())


@pytest.mark.parametrize("variant", ["paper", "tuned"])
def test_the_spread_widens_the_latents_that_are_drawn(variant, monkeypatch):
    method, _, _ = second_batch("vae", variant=variant, epochs=1)
    real, spreads = method.autoencoder.decode, []
    monkeypatch.setattr(
        method.autoencoder, "decode", lambda *given: spreads.append(given[0].std()) or real(*given)
    )
    for spread in (3, 9):
        method.settings = method.settings.model_copy(update={"vae_spread": spread})
        method.draw(np.arange(2), selects=False)
    assert close(spreads[1], 3 * spreads[0], rel=0.1)
