"""The methods that keep images, or something of each."""

import pytest
import torch
from torch.nn.functional import cosine_similarity, cross_entropy, normalize

from onceseen_trainer.learners.trained.references import bic, podnet, remind
from onceseen_trainer.learners.trained.references.exemplars import herd
from onceseen_trainer.learners.trained.references.gdumb import cut_and_mixed
from tests.support.lessons import Pupil
from tests.support.mechanisms import close, images_of, second_batch


def taught(method, **settings):
    return Pupil(method=method, **settings).learn([0, 1]).learn([2, 3])


def test_herding_keeps_the_mean_and_icarl_keeps_to_its_budget():
    assert herd(torch.tensor([[-10.0], [1], [9], [-2], [2]]), 3) == [1, 3, 4]
    assert taught("icarl", exemplars=12).method.memory["targets"].bincount().tolist() == [3] * 4


@pytest.mark.parametrize(("method", "row"), [("icarl", 776), ("der", 776), ("remind", 58)])
def test_a_budget_of_bytes_covers_the_network_too(method, row):
    def size(**settings):
        tensors = taught(method, epochs=1, **settings).method.tensors()
        return sum(each.nbytes for each in tensors.values())

    budget = size() - 60 * row
    # Beside it are only the counts of classes and batches, and the backbone's name.
    assert budget - 4 * row < size(bytes_kept=f"{budget} B") < budget + 200


def test_wa_gives_new_rows_the_length_of_old_ones():
    old, new = taught("wa").method.network.head.weight.norm(dim=1).chunk(2)
    assert close(new.mean(), old.mean())


def test_bic_takes_back_a_bias_to_new_classes():
    torch.manual_seed(0)
    targets = torch.arange(4).repeat(100)
    fair = 2 * torch.eye(4)[targets] + torch.randn(400, 4)
    biased = torch.cat([fair[:, :2], 1.5 * fair[:, 2:] + 2], 1)
    scale, shift = bic.correction(biased, targets, 2)
    corrected = torch.cat([biased[:, :2], scale * biased[:, 2:] + shift], 1)
    assert (biased.argmax(1) >= 2).float().mean() > 0.75
    assert (corrected.argmax(1) >= 2).float().mean() < 0.62


def test_bic_does_not_train_on_the_images_that_correct_it(monkeypatch):
    pupil, trained = Pupil(method="bic").learn([0, 1]), []
    monkeypatch.setattr(pupil.method, "train", trained.append)
    monkeypatch.setattr(bic, "correction", lambda *_: [0.0, -7.0])
    held_out = pupil.learn([2, 3]).method.held_out
    assert held_out.targets.tolist() == [0] * 3 + [1] * 3 + [2] * 3 + [3] * 3
    seen = {image.tobytes() for image in trained[0].parts[0][0]}
    assert len(seen) == 128 - 12
    assert not seen & {image.tobytes() for image in held_out.parts[0][0]}
    assert pupil.method.served_head()[1][2:].tolist() == [-7, -7]


def test_ucir_holds_angles_and_old_rows_and_keeps_new_classes_a_margin_away():
    method, step, terms = second_batch("ucir")
    new, old = (network.backbone(step.images) for network in (method.network, method.old_network))
    assert new.min() < 0
    assert close(terms["drift"], 5 * (1 - cosine_similarity(new, old).mean()), rel=1e-3)
    cosines = normalize(new) @ normalize(method.rows()).T
    assert close(terms["classes"], cross_entropy(method.scale.factor * cosines, step.targets))
    terms["classes"].backward()
    assert method.network.head.weight.grad.any(1).tolist() == [False, False, True, True]
    cosines = torch.tensor([[0.6, 0.9, 0.3, 0.0], [0.0, 0.0, 0.1, 0.9]])
    assert method.margin_errors(cosines, torch.tensor([0, 2])) == pytest.approx(0.1)


@pytest.mark.parametrize("name", ["ucir", "podnet"])
def test_a_cosine_head_keeps_its_old_rows(name):
    method = taught(name).method
    old = method.old_network.head.weight
    assert torch.equal(method.network.head.weight[: len(old)], old)


def test_podnet_holds_sums_along_rows_and_columns_and_not_places():
    diagonal = torch.eye(3)[None, None]
    torch.testing.assert_close(podnet.pooled(diagonal.flip(2)), podnet.pooled(2 * diagonal))
    assert not torch.allclose(podnet.pooled(diagonal.cumsum(2)), podnet.pooled(diagonal))
    method, _, terms = second_batch("podnet", backbone="small-cnn", epochs=1)
    terms["maps"].backward()
    assert method.network.backbone.layers[0].weight.grad.any()
    assert len(method.network.head.weight) == 4 * 10


def test_der_adds_a_backbone_and_leaves_the_old_one_as_it_was():
    pupil = Pupil(method="der", backbone="small-cnn", epochs=1, freeze_norm=False).learn([0, 1])
    before = pupil.method.features(images_of([4]))
    kept, added = pupil.learn([2, 3]).restart().method.features(images_of([4])).chunk(2, dim=1)
    torch.testing.assert_close(kept, before)
    assert not torch.allclose(added, before)


def test_gdumb_owes_nothing_to_the_network_before():
    def learned(spoiled):
        pupil = Pupil(method="gdumb", exemplars=40).learn([0, 1])
        pupil.method.network.backbone.layers[1].weight.data += spoiled
        return pupil.learn([2, 3])

    pupil = learned(0)
    assert pupil.saved() == learned(1).saved()
    assert pupil.method.training_images.targets.tolist() == sorted([0, 1, 2, 3] * 10)


def test_a_pasted_square_counts_by_its_area():
    torch.manual_seed(0)
    images = torch.arange(2.0).view(2, 1, 1, 1).expand(2, 3, 16, 16)
    found = [(mixed[0].mean(), share) for mixed, share in map(cut_and_mixed, [images] * 40)]
    assert all(area == share for area, share in found)
    assert 10 < sum(share > 0 for _, share in found) < 30


def test_product_quantisation_keeps_most_of_a_map_in_a_byte_for_eight_values():
    torch.manual_seed(0)
    maps = torch.randn(200, 2, 3, 3).repeat(1, 10, 1, 1)
    codes = remind.encoded(maps, centres := remind.centres_of(maps))
    assert (codes.shape, codes.dtype) == ((200, 3, 3, 3), torch.uint8)
    assert (remind.decoded(codes, centres)[:, :20] - maps).square().mean() < 0.03


def test_remind_trains_only_the_last_block():
    method = taught("remind", backbone="small-cnn", epochs=1).method
    old = method.old_network.backbone.state_dict()
    moved = {n for n, w in method.network.backbone.state_dict().items() if not w.equal(old[n])}
    assert moved == {"layers.12.weight", "layers.13.weight", "layers.13.bias"}
