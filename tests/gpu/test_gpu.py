"""`make test-gpu` runs these."""

import numpy as np
import pytest
import torch

import onceseen
from onceseen_trainer.learners.trained.training import images
from onceseen_trainer.learners.trained.training.descent import Descent
from tests.support.lessons import NETWORK_METHODS, Pupil, examples, name_of
from tests.support.photos import digit, sealed_digits, teach

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("settings", NETWORK_METHODS, ids=name_of)
def test_a_method_learns_without_waiting_for_the_gpu_and_goes_on_on_a_cpu(
    settings, monkeypatch, caplog
):
    real = Descent.step

    def descend(*arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            return real(*arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Descent, "step", descend)
    pupil = Pupil(**settings, device="cuda", backbone="small-cnn", epochs=30).learn([0, 1, 2])
    assert pupil.accuracy(range(3)) > 0.7
    pupil.restart().learn([3, 4])
    assert "without a CUDA graph" not in caplog.text
    pupil.settings = pupil.settings.model_copy(update={"device": "cpu", "epochs": 1})
    assert np.isfinite(pupil.restart().learn([5, 6]).scores(examples([0])[0])).all()


@pytest.mark.parametrize(("compile", "resident_bytes"), [(True, 10**9), (False, 0)])
def test_compiled_and_streamed_training(compile, resident_bytes, monkeypatch):
    monkeypatch.setattr(images, "RESIDENT_BYTES", resident_bytes)
    pupil = Pupil(method="pass", device="cuda", backbone="small-cnn", epochs=30, compile=compile)
    assert pupil.learn(range(4)).learn([4]).accuracy(range(5)) > 0.7


@pytest.mark.parametrize("method", ["pass", "il2a"])
def test_photos_at_default_settings_fit_in_6_gb(method, data, home, monkeypatch):
    monkeypatch.delenv("ONCESEEN_ENCODER")
    monkeypatch.setenv("ONCESEEN_PRETRAINED", "false")
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    photos = data / "grocery" / "train"
    onceseen.learn(photos, home, classes_per_batch=41, method=method, epochs=1, device="cuda")
    assert 0 < torch.cuda.max_memory_reserved() < 6e9


def test_the_largest_small_images_fit_in_6_gb():
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    settings = {"backbone": "cifar-resnet18", "image_size": 64, "batch_size": 64, "epochs": 1}
    pupil = Pupil(method="pass", device="cuda", grey=False, **settings)
    for values in ([0, 1], [2, 3]):
        pixels, targets = examples(values, range(64))
        pupil.learn_these(pixels.repeat(4, 1).repeat(4, 2), targets)
    assert 0 < torch.cuda.max_memory_reserved() + images.RESIDENT_BYTES < 6e9


def test_prototype_embeds_on_the_gpu_to_the_same_answers(tmp_path):
    def answers(device):
        teach(tmp_path / device, sealed_digits("a", range(5)), device=device)
        predictor = onceseen.Predictor(tmp_path / device)
        return [predictor.predict(digit(v, i)).label for v in range(5) for i in range(100, 120)]

    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.max_memory_allocated()
    assert np.mean(np.equal(answers("cuda"), answers("cpu"))) >= 0.95
    assert torch.cuda.max_memory_allocated() > before


@pytest.mark.parametrize("method", ["pass", "finetune"])
def test_a_cuda_graph_trains_as_plain_steps_do(method):
    def scores(cuda_graph):
        settings = {"device": "cuda", "precision": "float32", "variant": "paper", "epochs": 8}
        pupil = Pupil(method=method, cuda_graph=cuda_graph, learning_rate=1e-3, **settings)
        return pupil.learn(range(4)).scores(examples(range(4))[0])

    np.testing.assert_allclose(scores(True), plain := scores(False), atol=0.05 * abs(plain).max())


def test_a_trained_network_is_measured_on_the_gpu_as_a_node_answers(home):
    test = range(100, 120)
    lesson = sealed_digits("a", range(5), range(60), test)
    status = teach(home, lesson, method="finetune", backbone="small-cnn", device="cuda")
    predictor = onceseen.Predictor(home)
    right = [predictor.predict(digit(v, i)).label == str(v) for v in range(5) for i in test]
    assert status.accuracy == pytest.approx(np.mean(right), abs=0.02)
