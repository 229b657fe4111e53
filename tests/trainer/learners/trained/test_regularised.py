"""The methods that hold weights or outputs."""

import pytest
import torch
from torch.nn.functional import cross_entropy, normalize

from onceseen_trainer.learners.trained.regularised.lwm import attention
from onceseen_trainer.learners.trained.training.augmentation import as_images
from tests.support.lessons import Pupil, examples
from tests.support.mechanisms import close, held_change, images_of, logits_of, second_batch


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


def test_si_credits_each_weight_with_the_loss_that_its_steps_removed(monkeypatch):
    pupil = Pupil(method="si", penalty=6)
    method, starts, gradients = pupil.method, [], []

    def watch(step):
        bias = method.network.head.bias
        loss = cross_entropy(logits_of(method.network, step.images), step.targets)
        starts.append(bias.detach().clone())
        gradients.append(torch.autograd.grad(loss, bias)[0])
        return type(method).losses(method, step)

    with monkeypatch.context() as patch:
        patch.setattr(method, "losses", watch)
        pupil.learn([0, 1])
    path = torch.stack([*starts, method.network.head.bias.detach()])
    removed = -(torch.stack(gradients) * path.diff(dim=0)).sum(0)
    expected = (removed / ((path[-1] - path[0]).square() + 0.1)).clamp(min=0)
    assert expected.any()
    torch.testing.assert_close(method.memory["importance.head.bias"], expected, atol=0, rtol=1e-3)
    terms = method.losses(pupil.about_to_learn([2, 3]))
    assert close(terms["held_weights"], 3 * held_change(method))


def test_mas_holds_weights_by_their_pull_on_each_outputs_squared_length():
    method, _, terms = second_batch("mas", penalty=6)
    pull = 2 * logits_of(method.old_network, images_of([0, 1])).abs().mean(0)
    torch.testing.assert_close(method.memory["importance.head.bias"], pull)
    assert close(terms["held_weights"], 3 * held_change(method))


def test_lwf_mc_is_one_yes_or_no_for_each_class():
    method, step, terms = second_batch("lwf-mc", variant="paper")
    new, old = (logits_of(n, step.images).sigmoid() for n in (method.network, method.old_network))
    targets = torch.cat([old, torch.eye(2)[step.targets - 2]], 1)
    errors = -(targets * new.log() + (1 - targets) * (1 - new).log())
    assert close(sum(terms.values()), errors.sum(1).mean())


def test_the_papers_ewc_has_a_local_softmax_and_a_capped_importance():
    method, step, terms = second_batch("ewc", variant="paper", learning_rate=0.01)
    local = cross_entropy(logits_of(method.network, step.images)[:, 2:], step.targets - 2)
    assert close(terms["classes"], local)
    assert max(each.max() for each in method.memory.values()) == pytest.approx(1e-4)
    assert close(terms["held_weights"], 500 * held_change(method))


def test_attention_under_average_pooling_is_the_class_activation_map():
    maps, weights = torch.randn(3, 5, 4, 4, requires_grad=True), torch.randn(5)
    expected = normalize(torch.einsum("bchw,c->bhw", maps, weights).relu().flatten(1))
    torch.testing.assert_close(attention(maps.mean((2, 3)) @ weights, maps), expected)


def test_lwm_holds_where_the_network_looks():
    def change(moved):
        pupil = Pupil(method="lwm", backbone="small-cnn", epochs=1).learn([0, 1])
        step = pupil.about_to_learn([2, 3], moved)
        return pupil.method.losses(step)["attention"], pupil.method.network.backbone.layers[0]

    assert change(0)[0] == 0
    term, first_layer = change(0.02)
    term.backward()
    assert term > 0.01
    assert first_layer.weight.grad.any()


def test_adam_nscl_changes_a_layer_only_where_old_inputs_had_no_energy():
    method = Pupil(method="adam-nscl").learn([0, 1]).learn([2, 3]).method
    new, old = (network.backbone.layers[1] for network in (method.network, method.old_network))
    backbone, change = method.network.backbone, (new.weight - old.weight).detach()

    def effect(values):
        inputs = (images_of(values).mean(1, keepdim=True) - backbone.mean) / backbone.std
        return (inputs.flatten(1) @ change.T).norm()

    assert 0 < effect([0, 1]) < effect([2, 3]) / 4
    assert torch.equal(new.bias, old.bias)
