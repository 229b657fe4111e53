"""The ways to learn a batch. Each is imported on use, since most need torch."""

from dataclasses import dataclass
from pkgutil import resolve_name

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.settings import LearningSettings
from onceseen_trainer.methods.interface import Method, Tensors


@dataclass(frozen=True)
class MethodEntry:
    # Its module and class.
    place: str
    summary: str
    # Where the paper's version is, if it differs in more than its recipe.
    paper_place: str | None = None
    # The settings that it reads and some other methods do not.
    switches: tuple[str, ...] = ()
    trains_network: bool = True
    generates_images: bool = False
    keeps_images: bool = False
    incremental: bool = True

    @property
    def replay_only(self) -> bool:
        return self.keeps_images or not self.incremental

    def create(self, settings: LearningSettings, tensors: Tensors) -> Method:
        """Given no tensors, a method starts from nothing."""
        place = (settings.variant == "paper" and self.paper_place) or self.place
        factory = resolve_name(f"{__name__}.{place}")
        method: Method = factory(settings, tensors) if self.trains_network else factory(tensors)
        return method


METHODS = {
    "prototype": MethodEntry(
        "prototype:Prototype", "Class means and one covariance", trains_network=False
    ),
    "nearest-mean": MethodEntry("nearest_mean:NearestMean", "Class means", trains_network=False),
    "pass": MethodEntry("pass_:Pass", "Rotations, noisy class means, distillation"),
    "il2a": MethodEntry("il2a:Il2a", "Mixed classes, covariances, distillation"),
    "afc-po": MethodEntry(
        "afc_po:AfcPo",
        "Soft labels, held weights",
        switches=("afc_features", "afc_parameters", "penalty"),
    ),
    "vae": MethodEntry(
        "conditional_vae:ConditionalVae",
        "Rehearses generated images",
        switches=("vae_margin", "vae_selection", "vae_convolutional"),
        paper_place="vae:Vae",
        generates_images=True,
    ),
    "finetune": MethodEntry(
        "finetune:Finetune", "Baseline: does nothing against forgetting", switches=("softmax",)
    ),
    "ewc": MethodEntry(
        "ewc:Ewc", "Baseline: holds weights by Fisher information", switches=("softmax", "penalty")
    ),
    "scp": MethodEntry(
        "scp:Scp", "Baseline: holds weights by the mean output", switches=("softmax", "penalty")
    ),
    "lwf": MethodEntry(
        "lwf:Lwf", "Baseline: distils the old outputs", switches=("softmax", "penalty")
    ),
    "icarl": MethodEntry(
        "icarl:Icarl", "Reference: keeps 2,000 images", switches=("exemplars",), keeps_images=True
    ),
    "joint": MethodEntry(
        "joint:Joint",
        "Reference: keeps every image",
        keeps_images=True,
        incremental=False,
    ),
    "linear": MethodEntry(
        "linear:Linear", "Reference: keeps every embedding", trains_network=False, incremental=False
    ),
}


def find_method(name: str) -> MethodEntry:
    if name not in METHODS:
        raise OnceseenError(f"Unknown method '{name}'. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]
