"""The tests that every method must pass. A package that adds one runs them with pytest."""

import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import load, save
from sklearn.datasets import load_digits

from onceseen_protocol.images import Pixels
from onceseen_protocol.models.runtime import Floats, OnnxEncoder, OnnxHead
from onceseen_trainer.encoders.export import export_float
from onceseen_trainer.learners.catalogue import method_for
from onceseen_trainer.learners.contract import Batch, Editable, Job, Targets
from onceseen_trainer.learners.rows import RowFile, RowView
from onceseen_trainer.pipeline.settings import TrainerSettings

__all__ = ["LearnerContract"]

SIDE = 16
_digits = cache(load_digits)


def examples(
    values: Iterable[int], rows: Iterable[int] = range(100, 120)
) -> tuple[Pixels, Targets]:
    """Handwritten digits, with their values as targets."""
    values, rows, digits = list(values), list(rows), _digits()
    inks = np.concatenate([digits.images[digits.target == value][rows] for value in values])
    images = (Image.fromarray((ink * 255 / 16).astype(np.uint8)).convert("RGB") for ink in inks)
    pixels = [np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC)) for image in images]
    return np.stack(pixels), np.repeat(values, len(rows))


class Harness:
    """Drives a learner as the loop does. A digit is its own class's number, so digits must first
    come in order."""

    def __init__(self, folder: Path, **settings: Any) -> None:
        # Networks this small are slower on two threads.
        small = {"image_size": SIDE, "batch_size": 16, "device": "cpu", "threads": 1}
        self.settings = TrainerSettings.model_validate(small | settings)
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.classes = self.batches = 0
        self.encoder: torch.nn.Module | None = None
        self.method = method_for(self.settings).create(self.settings, {})

    def embedded(self, pixels: Pixels) -> Floats:
        """The pixels themselves stand in for a pretrained encoder."""
        if self.encoder:
            return np.asarray(self.encoder(torch.tensor(pixels)).detach().numpy())
        rows = pixels[:, ::2, ::2, 0].reshape(len(pixels), -1).astype(np.float32)
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1))

    def on_disk(self, rows: NDArray[Any]) -> RowView:
        file = RowFile(Path(tempfile.mkdtemp(dir=self.folder), "rows"), rows.shape[1:], rows.dtype)
        for slot, row in enumerate(rows):
            file.write(slot, row)
        return RowView(file, range(len(rows)))

    def batch(self, pixels: Pixels, targets: Targets) -> Batch:
        self.classes, number = max(self.classes, targets.max() + 1), self.batches + 1
        job = Job("batch", number, self.settings, self.folder / str(number), self.folder)
        embeddings = self.on_disk(self.embedded(pixels)) if self.method.frozen else None
        return Batch(
            [*map(str, range(self.classes))], targets, self.on_disk(pixels), embeddings, job
        )

    def learn(self, values: Iterable[int], rows: Iterable[int] = range(32)) -> "Harness":
        return self.learn_these(*examples(values, rows))

    def learn_these(self, pixels: Pixels, targets: Targets) -> "Harness":
        self.encoder = self.method.learn(self.batch(pixels, targets)) or self.encoder
        self.batches += 1
        return self

    def saved(self) -> bytes:
        return save(dict(self.method.tensors()))

    def restart(self, saved: bytes | None = None) -> "Harness":
        tensors = load(saved or self.saved())
        self.method = method_for(self.settings).create(self.settings, tensors)
        return self

    def scores(self, pixels: Pixels) -> Floats:
        return self.method.scores(pixels, self.embedded(pixels))

    def accuracy(self, values: Iterable[int]) -> float:
        pixels, targets = examples(values)
        return float((self.scores(pixels).argmax(1) == targets).mean())


class LearnerContract:
    """Subclass it under a name that starts with Test, and set `method` to the method's name."""

    method: ClassVar[str]

    def _start(self, folder: Path, must_learn: bool = False) -> Harness:
        return Harness(folder, method=self.method, epochs=15 if must_learn else 1)

    def _served_embeddings(self, harness: Harness, pixels: Pixels) -> Floats:
        if not harness.encoder:
            return harness.embedded(pixels)
        encoder = OnnxEncoder(export_float(harness.encoder, SIDE, SIDE), 1)
        return np.stack(list(map(encoder.embed, pixels)))

    def test_a_restart_after_each_batch_equals_an_unbroken_run(self, tmp_path: Path) -> None:
        unbroken, restarted = self._start(tmp_path), self._start(tmp_path)
        for values in ([0, 1], [2, 3], [1, 4]):
            same = unbroken.learn(values).saved() == restarted.learn(values).restart().saved()
            assert same, "All that it keeps must be in tensors(), and all chance must be seeded."

    def test_onnx_agrees_with_the_learner_and_has_one_score_per_class(self, tmp_path: Path) -> None:
        harness = self._start(tmp_path).learn([0, 1, 2]).learn([3, 4])
        embeddings = self._served_embeddings(harness, pixels := examples(range(5))[0])
        scores, familiarity = OnnxHead(harness.method.export_head()).run(embeddings)
        assert (scores.shape, familiarity.shape) == ((100, 5), (100,))
        np.testing.assert_allclose(scores, harness.scores(pixels), atol=1e-4 * abs(scores).max())

    def test_predicting_changes_nothing(self, tmp_path: Path) -> None:
        harness = self._start(tmp_path).learn([0, 1])
        pixels, before = examples(range(4))[0], harness.saved()
        together, alone = harness.scores(pixels), harness.scores(pixels[:1])
        np.testing.assert_allclose(alone, together[:1], atol=1e-4 * abs(together).max())
        assert harness.saved() == before

    def test_the_state_holds_no_training_image(self, tmp_path: Path) -> None:
        few, many = (
            self._start(tmp_path).learn([0, 1], range(count)).learn([2, 3], range(count))
            for count in (8, 32)
        )
        method, saved = method_for(many.settings), many.saved()
        found = [image.tobytes() in saved for image in examples(range(4), range(32))[0]]
        assert all(found) if method.keeps_images else not any(found)
        grows = len(saved) > len(few.saved())
        assert grows == method.replay_only, "A state that grows with the images keeps them."

    def test_a_class_may_return_and_a_batch_may_have_one_class(self, tmp_path: Path) -> None:
        harness = self._start(tmp_path, must_learn=True).learn([0, 1]).learn([2, 3]).learn([4])
        scores = harness.learn([0], range(32, 64)).scores(examples([0])[0])
        assert scores.shape[1] == 5
        assert np.isfinite(scores).all()
        assert harness.accuracy([0]) >= 0.8

    def test_it_merges_and_forgets_classes_and_learns_on(self, tmp_path: Path) -> None:
        pixels, counts = examples([0, 7, 1], range(32))[0], [32, 32, 16, 16]
        # The sevens are forgotten, and the ones have two names.
        harness = self._start(tmp_path, must_learn=True)
        if not method_for(harness.settings).replay_only:
            assert isinstance(harness.method, Editable)
            harness.learn_these(pixels, np.repeat(range(4), counts))
            harness.method.regroup([[0], [2, 3]], counts)
            harness.classes = 2
            assert harness.restart().accuracy([0, 1]) >= 0.9
            assert harness.learn([2]).scores(pixels).shape == (96, 3)
