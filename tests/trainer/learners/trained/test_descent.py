"""A CUDA graph repeats one step's kernels on the same memory. A CPU can do the same with the
operations, which shows whatever a step does in Python and so would do only once."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from onceseen_trainer.encoders.machine import Machine
from onceseen_trainer.learners.trained.references.finetune import Finetune
from onceseen_trainer.learners.trained.training import descent
from tests.support.lessons import NETWORK_METHODS, Pupil, name_of

# They would make a GPU wait, which a recording cannot.
READING_BACK = "_local_scalar_dense", "nonzero", "masked_select", "unique", "lift_fresh"


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.replays = [], 0

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        assert not any(name in str(operation) for name in READING_BACK)
        results = operation(*arguments, **named or {})
        self.calls.append((operation, arguments, named or {}, results))
        return results

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        # Unlike a GPU's, this recording has already run once.
        for operation, arguments, named, results in self.calls if self.replays > 1 else ():
            again = operation(*arguments, **named)
            for kept, new in zip(tree_leaves(results), tree_leaves(again), strict=True):
                if isinstance(kept, torch.Tensor) and kept.data_ptr() != new.data_ptr():
                    kept.copy_(new)


@pytest.fixture
def with_graphs(monkeypatch):
    recordings = []

    def recorded(step):
        with Recording() as recording:
            recordings.append(recording)
            return step(), recording.replay

    def start(record=recorded):
        plain = Machine.of
        monkeypatch.setattr(Machine, "of", lambda given: replace(plain(given), cuda_graph=True))
        monkeypatch.setattr(descent, "side_stream", nullcontext)
        monkeypatch.setattr(descent, "recorded", record)
        return recordings

    return start


def learned(settings):
    backbone = "small-cnn" if settings["method"] in ("lwm", "podnet", "abd") else "dense"
    pupil = Pupil(**settings, backbone=backbone, augmentation="standard", epochs=3, batch_size=8)
    return pupil.learn([0, 1], range(8)).learn([2, 3], range(8)).saved()


@pytest.mark.parametrize(
    "settings", [*NETWORK_METHODS, {"method": "gdumb", "variant": "paper"}], ids=name_of
)
def test_a_replayed_step_trains_as_a_plain_one(settings, with_graphs):
    plain, recordings = learned(settings), with_graphs()
    assert learned(settings) == plain
    assert max(recording.replays for recording in recordings) > 1


def test_a_step_that_keeps_count_in_python_is_caught(with_graphs, monkeypatch):
    real = Finetune.losses

    def losses(self, step):
        self.steps = getattr(self, "steps", 0) + 1
        return {"classes": real(self, step)["classes"] / self.steps}

    monkeypatch.setattr(Finetune, "losses", losses)
    plain = learned({"method": "finetune"})
    with_graphs()
    assert learned({"method": "finetune"}) != plain


def test_a_step_that_cannot_be_recorded_runs_plainly(with_graphs, caplog):
    def refuse(step):
        raise RuntimeError("operation not permitted when stream is capturing")

    plain = learned({"method": "pass"})
    with_graphs(refuse)
    assert learned({"method": "pass"}) == plain
    assert "without a CUDA graph" in caplog.text
