"""Each term of each method, against its formula written out the slow way."""

import itertools
import math

import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch.nn.functional import cross_entropy

from onceseen_trainer.memory.class_statistics import add_statistics, pooled_discriminant
from onceseen_trainer.methods.consolidating import il2a
from onceseen_trainer.methods.generative import conditional_vae
from onceseen_trainer.methods.references.icarl import herd
from onceseen_trainer.training.augmentation import as_images
from onceseen_trainer.training.losses import with_margin
from tests.support.lessons import Pupil, examples


def second_batch(method, values=(2, 3), **settings):
    pupil = Pupil(method=method, **settings).learn([0, 1])
    step = pupil.about_to_learn(values)
    return pupil.method, step, pupil.method.losses(step)


def close(actual, expected, rel=1e-4):
    return expected.item() != 0 and actual.item() == pytest.approx(expected.item(), rel=rel)


def logits_of(network, images):
    return network.logits(network.backbone(images))


def test_pass_labels_each_quarter_turn_and_distils_with_one_norm():
    method, step, terms = second_batch("pass", variant="paper")
    pairs = [
        (image.rot90(k, (1, 2)), 4 * target + k)
        for image, target in zip(step.images, step.targets, strict=True)
        for k in range(4)
    ]
    images, labels = map(torch.stack, zip(*pairs, strict=True))
    assert close(terms["classes"], cross_entropy(10 * logits_of(method.network, images), labels))
    change = method.network.backbone(images) - method.old_network.backbone(images)
    assert close(terms["drift"], 10 * math.sqrt(64 / 16) * change.square().sum().sqrt())


def test_pass_rehearses_noise_of_the_first_radius_around_old_means():
    method, step, terms = second_batch("pass", variant="paper", batch_size=4096, epochs=1)
    by_class = [
        method.old_network.backbone(as_images(torch.tensor(examples([value], range(32))[0])))
        for value in (0, 1)
    ]
    radius = math.sqrt(np.mean([rows.T.cov().trace() / 128 for rows in by_class]))
    assert method.memory["radius"].item() == pytest.approx(radius, rel=1e-4)

    def expected(radius):
        means = torch.stack([rows.mean(0) for rows in by_class]).repeat(8192, 1)
        logits = method.network.head(means + radius * torch.randn_like(means))
        return 10 * cross_entropy(10 * logits, torch.tensor([0, 4]).repeat(8192))

    assert close(terms["prototypes"], expected(radius), rel=0.05)
    method.memory["radius"] *= 10
    assert close(method.losses(step)["prototypes"], expected(10 * radius), rel=0.05)
    assert expected(10 * radius) > 1.2 * expected(radius)


def test_il2a_numbers_pairs_one_to_one():
    a, b = torch.tensor(list(itertools.combinations(range(7), 2))).T
    assert sorted(il2a.pair_number(a, b).tolist()) == list(range(21))
    assert torch.equal(il2a.pair_number(a, b), il2a.pair_number(b, a))


def test_il2a_makes_a_class_of_each_near_even_blend_and_trains_on_it():
    method, step, terms = second_batch("il2a", (2, 3, 4), variant="paper")
    shades = {2: 0.0, 3: 0.1, 4: 1.0}
    flat = torch.tensor([shades[t] for t in step.targets.tolist()]).view(-1, 1, 1, 1)
    images, labels = method.with_blends(flat.expand(-1, 3, 4, 4), step.targets)
    assert len(images) == 24 + 4 * 24 * 2 / 3
    for label, (low, high) in {5: (0.04, 0.06), 6: (0.4, 0.6), 7: (0.46, 0.64)}.items():
        blends = images[labels == label]
        assert low - 1e-6 <= blends.min() < blends.max() <= high + 1e-6
    terms["classes"].backward()
    assert (method.temporary["pairs"].bias.grad < 0).any()


def test_il2a_bounds_the_loss_over_each_old_class():
    pupil = Pupil(method="il2a", variant="paper", batch_size=4096, epochs=1).learn([0, 1])
    step, method = pupil.about_to_learn([2, 3]), pupil.method
    method.memory["covariances"] *= 100
    head = method.network.head
    means, covariances = method.memory["means"], method.memory["covariances"]

    def bound(y, spread):
        rivals = [w - head.weight[y] for w in head.weight]
        return head(means[y]) + spread / 2 * torch.stack([d @ covariances[y] @ d for d in rivals])

    def expected(spread):
        return 10 * cross_entropy(
            10 * torch.stack([bound(y, spread) for y in (0, 1)]), torch.arange(2)
        )

    terms = method.losses(step)
    assert close(terms["semantic"], expected(2.5), rel=0.05)
    assert expected(2.5) > 1.2 * expected(0)
    fast = il2a.semantic_logits(head, method.memory, torch.tensor([1]))
    gradients = (torch.autograd.grad(u.sum(), head.weight)[0] for u in (fast, bound(1, 2.5)))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_il2a_distils_over_real_and_blended_images():
    method, step, _ = second_batch("il2a", variant="paper")
    torch.manual_seed(0)
    images, _ = method.with_blends(step.images, step.targets)
    change = method.network.backbone(images) - method.old_network.backbone(images)
    torch.manual_seed(0)
    assert close(method.losses(step)["drift"], 10 * math.sqrt(64 / 16) * change.norm())


def test_our_il2a_builds_each_pair_on_its_two_classes():
    method, step, _ = second_batch("il2a", (2, 3, 4))
    features = method.features(step.images)
    logits, own = method.logits_with_pairs(features), method.temporary["pairs"](features)
    for pair, parents in enumerate([[2, 3], [2, 4], [3, 4]]):
        expected = logits[:, parents].mean(1) + 0.1 * own[:, pair]
        torch.testing.assert_close(logits[:, 5 + pair], expected)


def test_the_discriminant_is_scikit_learns():
    targets, memory = np.repeat(range(3), 40), {}
    rows = (torch.randn(120, 4) + torch.tensor(targets)[:, None]) @ torch.randn(4, 4)
    add_statistics(memory, rows, targets, 3, covariance="pooled")
    weights, bias = pooled_discriminant(memory)
    expected = LinearDiscriminantAnalysis("lsqr", shrinkage=0.1).fit(rows.numpy(), targets)
    chances = (rows @ weights.T + bias).softmax(1)
    np.testing.assert_allclose(chances, expected.predict_proba(rows.numpy()), atol=1e-3)


def test_a_returning_class_is_pooled_as_if_it_had_come_at_once():
    rows, targets, memory = torch.randn(30, 4) + torch.arange(30)[:, None], np.zeros(30, int), {}
    for part in (slice(1), slice(1, 12), slice(12, 30)):
        add_statistics(memory, rows[part], targets[part], 1, covariance="each")
    torch.testing.assert_close(memory["means"][0], rows.mean(0))
    torch.testing.assert_close(memory["covariances"][0], rows.T.cov())


def test_afc_po_blends_features_and_takes_soft_labels_from_old_logits():
    method, step, terms = second_batch("afc-po", variant="paper")
    new, old = (network.backbone(step.images) for network in (method.network, method.old_network))
    labels = torch.cat([method.old_network.logits(old), torch.eye(2)[step.targets - 2]], 1)
    logits = method.network.logits((new + old) / 2)
    assert close(terms["soft_labels"], 100 * cross_entropy(logits, labels.softmax(1)))
    assert close(terms["drift"], (new - old).square().sum(1).sqrt().mean())


def test_our_afc_po_holds_features_ten_times_as_firmly():
    method, step, terms = second_batch("afc-po")
    change = method.network.backbone(step.images) - method.old_network.backbone(step.images)
    assert close(terms["drift"], 10 * change.norm(dim=1).mean())


def held_change(method):
    """Importance times squared change, over the weights that the old network had."""
    new = dict(method.network.named_parameters())
    return sum(
        (method.memory[f"importance.{name}"] * (new[name][: len(old)] - old).square()).sum()
        for name, old in method.old_network.named_parameters()
    )


def test_afc_po_holds_only_weights_of_more_than_mean_importance():
    method, _, terms = second_batch("afc-po", variant="paper")
    importance = torch.cat([tensor.flatten() for tensor in method.memory.values()])
    assert 0.01 < (importance > 0).float().mean() < 0.5
    assert importance[importance > 0].min() > 1
    assert close(terms["held_weights"], 0.1 * held_change(method))


@pytest.mark.parametrize(
    ("switch", "left"),
    [("afc_features", {"classes", "held_weights"}), ("afc_parameters", {"soft_labels", "drift"})],
)
def test_each_half_of_afc_po_has_a_switch(switch, left):
    assert second_batch("afc-po", **{switch: False})[2].keys() == left


def test_ewc_holds_weights_by_their_fisher_information():
    pupil = Pupil(method="ewc", penalty=6, epochs=1, learning_rate=1e-4).learn([0, 1], range(100))
    likelihoods = torch.tensor(pupil.scores(examples([0, 1], range(100))[0])).softmax(1)
    fisher_of_bias = (likelihoods * (1 - likelihoods)).mean(0)
    torch.testing.assert_close(
        pupil.method.memory["importance.head.bias"], fisher_of_bias, rtol=0.1, atol=0
    )
    terms = pupil.method.losses(pupil.about_to_learn([2, 3]))
    assert close(terms["held_weights"], 3 * held_change(pupil.method))


def test_scp_holds_weights_by_their_pull_on_the_mean_output():
    method, _, terms = second_batch("scp", penalty=6, batch_size=64)
    images = as_images(torch.tensor(examples([0, 1], range(32))[0]))
    pull = method.old_network.backbone(images).mean(0).square().expand(2, -1) / 2
    torch.testing.assert_close(method.memory["importance.head.weight"], pull)
    assert close(terms["held_weights"], 3 * held_change(method))


@pytest.mark.parametrize(("name", "weight", "first"), [("lwf", 3, 2), ("icarl", 1, 0)])
def test_old_outputs_are_distilled_at_temperature_two(name, weight, first):
    method, step, terms = second_batch(name, variant="paper")
    new, old = (logits_of(network, step.images) for network in (method.network, method.old_network))
    expected = -((old / 2).softmax(1) * (new[:, :2] / 2).log_softmax(1)).sum(1).mean()
    assert close(terms["distillation"], weight * expected)
    assert close(terms["classes"], cross_entropy(new[:, first:], step.targets - first))


def test_herding_keeps_the_mean_and_icarl_keeps_to_its_budget():
    assert herd(torch.tensor([[-10.0], [1], [9], [-2], [2]]), 3) == [1, 3, 4]
    memory = Pupil(method="icarl", exemplars=12).learn([0, 1]).learn([2, 3]).method.memory
    assert memory["targets"].bincount().tolist() == [3, 3, 3, 3]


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
