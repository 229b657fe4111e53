import csv

import numpy as np
import pytest
import torch

from onceseen_trainer.encoders.machine import Machine
from onceseen_trainer.learners.recipe import Recipe
from onceseen_trainer.learners.trained.training import checkpoint, images
from onceseen_trainer.learners.trained.training.augmentation import augmented
from onceseen_trainer.learners.trained.training.backbones import OWN
from onceseen_trainer.learners.trained.training.descent import Descent, _optimizer
from onceseen_trainer.learners.trained.training.images import Images
from tests.support.lessons import Pupil, examples
from tests.support.photos import noise


def test_each_image_gets_its_own_shift_mirror_and_brightness():
    torch.manual_seed(0)
    image = noise(0) // 2
    padded = np.pad(image, ((4, 4), (4, 4), (0, 0))) / 255
    crops = [padded[y : y + 32, x : x + 32] for y in range(9) for x in range(9)]
    crops = np.stack([*crops, *(crop[:, ::-1] for crop in crops)]).reshape(162, -1)
    changed = augmented(torch.tensor(image).expand(3000, -1, -1, -1), "standard")
    assert changed.is_contiguous(memory_format=torch.channels_last)

    changed = changed.permute(0, 2, 3, 1).flatten(1).numpy()
    sources = (changed @ (crops.T / np.linalg.norm(crops, axis=1))).argmax(1)
    gains = changed.sum(1) / crops[sources].sum(1)
    np.testing.assert_allclose(changed, gains[:, None] * crops[sources], atol=1e-5)
    assert len(set(sources)) == 162
    assert (gains.min(), gains.max()) == pytest.approx((1 - 63 / 255, 1 + 63 / 255), abs=0.01)


def test_uneven_classes_are_drawn_evenly():
    targets = np.repeat([0, 1], [60, 4])
    pixels = np.broadcast_to(targets.astype(np.uint8)[:, None, None, None], (64, 2, 2, 3))
    steps = list(Images([(pixels, targets)], torch.device("cpu")).epoch(16))
    assert torch.cat([drawn for _, drawn in steps]).bincount().tolist() == [32, 32]
    assert all(torch.equal(pixels[:, 0, 0, 0].long(), drawn) for pixels, drawn in steps)


def test_a_batch_streamed_from_the_spool_gives_the_same_model(monkeypatch):
    def learned():
        return Pupil(method="pass", augmentation="standard").learn([0, 1]).learn([2, 3])

    resident = learned()
    monkeypatch.setattr(images, "RESIDENT_BYTES", 0)
    assert learned().saved() == resident.saved()


def test_mixed_precision_runs_the_backbone_in_16_bits_and_learns():
    pupil, seen = Pupil(method="pass", precision="mixed", epochs=10).learn([0, 1]), set()
    layer = pupil.method.network.backbone.layers[1]
    layer.register_forward_hook(lambda module, inputs, output: seen.add(output.dtype))
    pupil.learn([2, 3])
    assert seen == {torch.bfloat16}
    assert pupil.accuracy(range(4)) > 0.7
    assert {t.dtype for t in pupil.method.network.state_dict().values()} == {torch.float32}


def test_sgd_keeps_no_momentum_from_a_first_step_that_overflows():
    layer = torch.nn.Linear(64, 64, bias=False)
    optimizer = _optimizer([(layer, 1)], Recipe(optimizer="sgd"), Machine(torch.device("cpu")))
    scaler = torch.GradScaler("cpu")
    scaler.scale(layer.weight.sum() * torch.inf).backward()
    scaler.step(optimizer)
    assert not optimizer.state[layer.weight]["momentum_buffer"].any()


def test_only_training_steps_are_compiled(monkeypatch):
    compiled = []

    def compile(forward):
        return lambda images: compiled.append(len(images)) or forward(images)

    monkeypatch.setattr(torch, "compile", compile)
    Pupil(method="ewc", compile=True).learn([0, 1]).accuracy([0, 1])
    assert compiled == [16] * 16


@pytest.mark.parametrize("backbone", ["fastvit_t8", "pit_ti_224"])
def test_an_unusual_timm_backbone_takes_a_step(backbone):
    pixels, targets = examples([0, 1], range(1))
    pupil = Pupil(method="finetune", backbone=backbone, pretrained=False, image_size=224, epochs=1)
    pixels = pixels.repeat(14, 1).repeat(14, 2)
    assert np.isfinite(pupil.learn_these(pixels, targets).scores(pixels)).all()


def test_a_grey_home_says_that_it_ignores_colour(caplog):
    pupil = Pupil(method="finetune").learn([0, 1])
    assert "colour" not in caplog.text
    pixels, targets = examples([2, 3])
    pixels[targets == 3, ..., 0] = 0
    pupil.learn_these(pixels, targets)
    assert "grey = false" in caplog.text


@pytest.mark.parametrize("method", ["il2a", "vae", "si", "ssre", "r-dfcil", "adam-nscl"])
def test_training_that_is_cut_off_continues_to_the_same_model(method, monkeypatch):
    monkeypatch.setattr(checkpoint, "TRAINING_PER_SAVING", 0)
    settings = {"method": method, "backbone": "small-cnn", "augmentation": "standard", "epochs": 3}
    unbroken, broken = (Pupil(**settings).learn([0, 1]) for _ in range(2))
    real, steps, limit = Descent.step, [], None

    def descend(*arguments):
        if len(steps) == limit:
            raise KeyboardInterrupt
        steps.append(None)
        return real(*arguments)

    monkeypatch.setattr(Descent, "step", descend)
    unbroken.learn([2, 3])
    in_all, before = len(steps), broken.saved()
    limit = 2 * in_all - 1
    with pytest.raises(KeyboardInterrupt):
        broken.learn([2, 3])
    steps, limit = [], None
    assert broken.restart(before).learn([2, 3]).saved() == unbroken.saved()
    assert 0 < len(steps) <= in_all / 3


def test_the_seed_changes_the_model():
    first, second = (Pupil(method="finetune", seed=seed).learn([0, 1]) for seed in (1, 2))
    assert first.saved() != second.saved()


def test_each_epoch_is_a_line_of_losses():
    pupil = Pupil(method="pass").learn([0, 1]).learn([2, 3])
    with (pupil.folder / "000002-pass.csv").open() as file:
        lines = [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
    assert [line["epoch"] for line in lines] == [1, 2, 3, 4]
    terms = sum(lines[0][name] for name in ("classes", "prototypes", "drift"))
    assert lines[0]["loss"] == pytest.approx(terms, rel=1e-4)
    assert lines[0]["loss"] > lines[-1]["loss"]


def test_the_papers_schedule_and_network():
    rates = [Recipe(schedule="steps").rate_at((epoch + 0.5) / 101) for epoch in range(101)]
    assert rates == pytest.approx([1e-3] * 45 + [1e-4] * 45 + [1e-5] * 11)
    assert sum(each.numel() for each in OWN["cifar-resnet18"](3, 32).parameters()) == 11_168_832
