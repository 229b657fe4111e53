"""Methods that train a network, in the loop."""

import httpx
import numpy as np
import pytest
import torch
from scipy.spatial.distance import cosine

import onceseen
from onceseen import OnceseenError
from onceseen_protocol.images import decode
from onceseen_trainer.encoders.embedder import OnnxEmbedder
from onceseen_trainer.encoders.export import export_float
from onceseen_trainer.encoders.machine import Machine
from onceseen_trainer.encoders.on_gpu import TorchEmbedder, TrainedEmbedder
from onceseen_trainer.home.home import Home
from onceseen_trainer.learners.catalogue import METHODS
from onceseen_trainer.learners.contract import Glimpse
from onceseen_trainer.learners.trained.references.finetune import Finetune
from onceseen_trainer.learners.trained.training.choices import chosen_for
from onceseen_trainer.pipeline.settings import TrainerSettings
from tests.support.lessons import Pupil, examples
from tests.support.photos import counts, digit, drain, sealed_digits, submit, teach, write
from tests.support.processes import error_line, run, server, wait_until
from tests.support.replays import replay

DENSE = {"backbone": "dense", "batch_size": 8, "epochs": 5}


@pytest.fixture(autouse=True)
def _default_encoder_on_one_core(monkeypatch):
    monkeypatch.delenv("ONCESEEN_ENCODER")
    monkeypatch.setenv("ONCESEEN_THREADS", "1")


def test_pass_from_kafka_to_an_edge_node_across_a_restart(broker, home, tmp_path):
    stream, test = broker.topic(partitions=1), range(100, 110)
    write(stream, sealed_digits("a", range(4), range(60), test))
    first = run("train", "--from", stream, "--home", home, "--method", "PASS", "--once", epochs=12)
    assert "pass trains small-cnn from scratch, on images of 16 pixels" in first.stderr
    with (
        server("train", "--from", stream, "--home", home, log=tmp_path / "trainer") as trainer,
        server("serve", "--models", trainer.url, log=tmp_path / "edge") as edge,
    ):
        write(stream, sealed_digits("b", [4], range(60), test))
        wait_until(lambda: httpx.get(f"{edge.url}/v2/health/ready").json().get("version") == 2, 600)
        with httpx.Client(base_url=edge.url) as node:
            right = [
                node.post("/predict", content=digit(value, index)).json()["label"] == str(value)
                for value in range(5)
                for index in test
            ]
        assert "onceseen_forgetting_ratio NaN" not in httpx.get(f"{trainer.url}/metrics").text
    # Seeds and CPUs give 0.64 to 0.82 on so few images. Forgetting the old classes would give 0.2.
    assert onceseen.status(home).accuracy == pytest.approx(sum(right) / len(right), abs=0.03)
    assert sum(right) > 0.5 * len(right)
    assert not any((home / "spool").iterdir())
    assert (home / "losses" / "000002-pass.csv").exists()


def test_a_first_batch_of_one_class_waits_and_says_why(home):
    status = teach(home, sealed_digits("a", [0]), method="finetune", **DENSE)
    assert (status.version, status.waiting_images) == (0, 20)
    assert "two classes" in run("status", "--home", home).stdout
    status = teach(home, sealed_digits("b", [1], range(4)))
    assert (status.version, counts(status), status.waiting_reason) == (1, {"0": 20, "1": 4}, None)
    assert [onceseen.Predictor(home).predict(digit(v, 0)).label for v in (0, 1)] == ["0", "1"]


def test_a_failed_update_loses_nothing_and_a_home_keeps_its_method(home, monkeypatch):
    teach(home, sealed_digits("a", [0, 1]), method="finetune", **DENSE)

    def kept():
        return {p: p.read_bytes() for p in home.glob("[sm][to]*/**/*.*") if "stream" not in p.parts}

    before, answer = kept(), onceseen.Predictor(home).predict(digit(0, 0))
    with pytest.raises(OnceseenError, match=r"NaN.*learning_rate"):
        teach(home, sealed_digits("b", [2, 3]), learning_rate=1e30)
    with monkeypatch.context() as patch:
        patch.setattr(Finetune, "losses", lambda *_: torch.empty(2**58))
        with pytest.raises(OnceseenError, match=r"out of memory.*batch_size"):
            drain(home, learning_rate=1e-3)
    with pytest.raises(OnceseenError, match=r"method = finetune.*--home"):
        drain(home, method="pass")
    assert (kept(), onceseen.Predictor(home).predict(digit(0, 0))) == (before, answer)
    submit(home, "retry")
    assert len(drain(home).classes) == 4


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        pytest.param("--method pas", f"Choose from: {', '.join(METHODS)}.", id="method"),
        ("--method pass --backbone resnet-18", "small-cnn, dense, or any timm model"),
        ("--method icarl", "onceseen replay"),
        ("--method remind", "onceseen replay"),
        ("--method lwf --backbone adapter", "lwf has no adapter"),
        ("--device cuda", "--device cpu"),
    ],
)
def test_a_wrong_choice_is_refused_before_a_home_is_made(digits, home, flags, advice, monkeypatch):
    # With a variable of its own, a command cannot start as a fork, which takes seconds more.
    if "cuda" in flags:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert advice in error_line("learn", digits, "--home", home, *flags.split())
    assert not home.exists()


@pytest.mark.parametrize(
    ("side", "grey", "given", "expected"),
    [
        (28, True, {}, ("small-cnn", 28, False, False)),
        (32, False, {"backbone": "cifar-resnet18"}, ("cifar-resnet18", 32, False, False)),
        (640, False, {"pretrained": False}, ("resnet18", 128, False, False)),
        (640, True, {"backbone": "dense", "image_size": 24}, ("dense", 24, False, False)),
    ],
)
def test_the_network_suits_the_images(side, grey, given, expected):
    chosen = chosen_for(
        [Glimpse(side, grey)], TrainerSettings(device="cpu", **given), generates=False
    )
    assert (chosen.backbone, chosen.image_size, chosen.grey, chosen.pretrained) == expected


def test_a_size_that_a_backbone_cannot_take_is_refused():
    settings = TrainerSettings(backbone="inception_v3", pretrained=False, image_size=32)
    with pytest.raises(OnceseenError, match="image_size = 299"):
        chosen_for([Glimpse(640, False)], settings, generates=False)


def test_a_home_on_a_timm_backbone_needs_its_weights_only_once(home, tiny_encoder, tmp_path):
    weights = tmp_path / "weights"
    weights.symlink_to(tiny_encoder)
    teach(home, sealed_digits("a", [0, 1]), method="lwf", backbone=str(weights), epochs=1)
    weights.unlink()
    assert teach(home, sealed_digits("b", [2, 3])).version == 2


def test_a_replay_marks_a_method_that_keeps_images(digits, tmp_path):
    floor, ceiling = replay(digits, method="finetune,joint", settings=DENSE, tasks=2)
    assert floor.final_accuracy <= 0.5 < 0.7 < ceiling.final_accuracy
    assert (floor.keeps_images, ceiling.keeps_images) == (False, True)
    assert "joint*†" in (tmp_path / "out" / "report.html").read_text()
    assert len(list(tmp_path.glob("out/losses/*/*.csv"))) == 4


def test_the_gpus_embedder_agrees_with_the_served_file(home, tiny_encoder):
    teach(home, sealed_digits("a", [0, 1]), encoder=str(tiny_encoder))
    with Home(home) as opened:
        state, size = opened.state(), opened.setup().preprocessing
        served = OnnxEmbedder(opened.blobs.verified_path(state.encoder.cpu_file), 1)
    pixels = [decode(digit(index % 10, index), size) for index in range(70)]
    ours = TorchEmbedder(
        str(tiny_encoder), "balanced", state.encoder.identity, Machine(torch.device("cpu"))
    )
    cosines = [
        1 - cosine(*both) for both in zip(ours.each(pixels), served.each(pixels), strict=True)
    ]
    assert min(cosines) > 0.99


def test_a_trained_network_gives_the_embeddings_of_its_file(tmp_path):
    pupil, pixels = Pupil(method="finetune", backbone="small-cnn", epochs=1), examples(range(4))[0]
    (path := tmp_path / "encoder").write_bytes(export_float(pupil.learn([0, 1]).encoder, 16, 16))
    ours, served = TrainedEmbedder(path, 1, pupil.encoder, "cpu"), OnnxEmbedder(path, 1)
    np.testing.assert_allclose([*ours.each(pixels)], [*served.each(pixels)], atol=1e-5)
