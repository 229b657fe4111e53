"""What is run. A study is one cutting of one data set, and the methods that replay it."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from onceseen_trainer.learners.catalogue import METHODS
from onceseen_trainer.learners.trained.consolidating import CarryPart
from onceseen_trainer.learners.trained.method import TrainedNetwork

Flags = dict[str, object]

CONFIGS = Path(__file__).parents[2] / "configs"
SEEDS = (1993, 1994, 1995)
FROM_SCRATCH = [name for name, method in METHODS.items() if isinstance(method, TrainedNetwork)]
SURVEYED = "r-dfcil", "adam-nscl", "lwm", "remind", "bic", "wa", "ucir", "podnet", "der", "gdumb"
IN_GPU_REPORT = "gpu-papers", "gpu-ours-half-base"

_FIRST_ON_A_GPU = "pass", "il2a", "afc-po"
_HALF_BASE: Flags = {"base": 50, "tasks": 10}
_EQUAL_TASKS: Flags = {"tasks": 10}
_SPLIT_MNIST: Flags = {"tasks": 5, "order": "natural", "device": "cpu"}
_SAMPLED: Flags = {"images_per_class": 100, "test_images_per_class": 50, "device": "cpu"}
_ON_A_CPU = _SAMPLED | {"config": CONFIGS / "cifar-on-a-cpu.toml"}
_BESIDE_PYCIL: Flags = {"base": 4, "tasks": 2, "images_per_class": 150, "device": "cpu"}
_BESIDE_PYCIL |= {"test_images_per_class": 200, "backbone": "small-cnn", "epochs": 9}
# Half the side makes room for more steps, which these need most.
_SMALL_CIFAR: Flags = {"order": "natural", "images_per_class": 1000, "test_images_per_class": 500}
_SMALL_CIFAR |= {"backbone": "small-cnn", "image_size": 16, "precision": "mixed", "device": "cpu"}
_FOR_AFC_PO = _SMALL_CIFAR | {"tasks": 5, "epochs": 24, "schedule": "cosine"}
_FOR_LONG = _SMALL_CIFAR | {"tasks": 2, "epochs": 20}
_ON_A_GPU: Flags = {"config": CONFIGS / "cifar-on-a-gpu.toml"}


@dataclass(frozen=True)
class Study:
    data: str
    flags: Flags
    # Each has a method, or several that share an encoder, and further settings.
    replays: list[Flags]
    seeds: tuple[int, ...] = SEEDS[:1]
    needs_gpu: bool = False


def _each(*methods: str, **settings: object) -> list[Flags]:
    return [{"method": method, **settings} for method in methods]


def _for_epochs(**epochs: int) -> list[Flags]:
    return [{"method": method, "epochs": count} for method, count in epochs.items()]


STUDIES = {
    "half-base": Study("cifar100", _HALF_BASE | _ON_A_CPU, _each(*FROM_SCRATCH)),
    "pretrained": Study(
        "cifar100",
        _HALF_BASE | _SAMPLED,
        _each("prototype,ranpac,nearest-mean,linear", preset="fast"),
    ),
    # The epochs give each rival at least the time that carry takes.
    "race-half-base": Study(
        "cifar100", _HALF_BASE | _ON_A_CPU, _for_epochs(carry=4, acil=6, fecam=7), SEEDS
    ),
    "race-equal": Study(
        "cifar100", _EQUAL_TASKS | _ON_A_CPU, _for_epochs(carry=10, acil=53, fecam=56), SEEDS
    ),
    # Whether any other belongs in that race.
    "equal": Study(
        "cifar100",
        _EQUAL_TASKS | _ON_A_CPU,
        _for_epochs(carry=10, fetril=53, ssre=5, sdc=5, efc=5, lwf=5, il2a=3, fusion=2, abd=3)
        + _each("pass", epochs=2)
        + _each("afc-po", epochs=4),
    ),
    "local-softmax": Study(
        "cifar100", _HALF_BASE | _ON_A_CPU, _each("ewc", "finetune", softmax="local")
    ),
    "ablation": Study(
        "cifar100",
        _EQUAL_TASKS | _ON_A_CPU,
        [{"method": "carry", "epochs": 10, "carry_without": part} for part in get_args(CarryPart)],
    ),
    "mnist": Study(
        "mnist",
        _SPLIT_MNIST | {"backbone": "dense", "augmentation": "none"},
        _each("dgr", epochs=8) + _each("si", "mas", epochs=2),
    ),
    "pycil": Study(
        "cifar10",
        _BESIDE_PYCIL,
        _each("lwf", "ewc", "fetril", "ssre", variant="paper")
        + _each("icarl", variant="paper", exemplars=200)
        + _each("pass", "il2a", variant="paper")
        + _each("pass", "il2a", variant="tuned"),
        SEEDS,
    ),
    "afc-po": Study(
        "cifar10",
        _FOR_AFC_PO,
        _each("finetune")
        + [
            {"method": "afc-po", "variant": variant, "afc_features": afc, "afc_parameters": po}
            for variant, afc, po in [
                *(("paper", False, True), ("paper", True, False), ("paper", True, True)),
                ("tuned", True, True),
            ]
        ],
    ),
    "vae": Study(
        "mnist",
        _SPLIT_MNIST | {"variant": "paper", "epochs": 6, "images_per_class": 4000},
        [
            {"method": "vae", "vae_spread": spread, "vae_margin": margin, "vae_selection": selects}
            for spread, margin, selects in [
                *((1, True, True), (1.5, True, True), (1.5, False, True), (1.5, True, False))
            ]
        ],
    ),
    "long": Study("cifar10", _FOR_LONG, _each("abd", "dgr", "finetune")),
    "grey": Study(
        "fashion",
        {"tasks": 5, "images_per_class": 40, "test_images_per_class": 100, "device": "cpu"},
        _each("finetune", *SURVEYED),
    ),
    "adapters": Study(
        "grocery",
        {"tasks": 9, "device": "cpu"},
        _each("prototype,pass,il2a,afc-po,vae"),
    ),
    "gpu-papers": Study(
        "cifar100", _HALF_BASE | _ON_A_GPU, _each(*_FIRST_ON_A_GPU, variant="paper"), needs_gpu=True
    ),
    "gpu-ours-half-base": Study("cifar100", _HALF_BASE | _ON_A_GPU, _each("carry"), needs_gpu=True),
    "gpu-ours-equal": Study("cifar100", _EQUAL_TASKS | _ON_A_GPU, _each("carry"), needs_gpu=True),
    "gpu-half-base": Study(
        "cifar100",
        _HALF_BASE | _ON_A_GPU,
        _each(
            *(name for name in FROM_SCRATCH if name not in (*_FIRST_ON_A_GPU, "carry")),
            variant="paper",
        ),
        needs_gpu=True,
    ),
}
