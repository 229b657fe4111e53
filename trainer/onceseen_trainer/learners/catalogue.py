"""Every method, by its name."""

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.progress import log
from onceseen_trainer.learners.contract import Method
from onceseen_trainer.learners.plugins import load_plugin, plugin_places
from onceseen_trainer.learners.pretrained import FOR_FLAWS, PRETRAINED
from onceseen_trainer.learners.settings import PATCH_BANK, LearningSettings
from onceseen_trainer.learners.trained.consolidating import (
    CONSOLIDATING,
    AfcPoSettings,
    CarrySettings,
)
from onceseen_trainer.learners.trained.frozen import FROZEN
from onceseen_trainer.learners.trained.generative import GENERATIVE, VaeSettings
from onceseen_trainer.learners.trained.references import REFERENCES, ExemplarSettings
from onceseen_trainer.learners.trained.regularised import REGULARISED

_FAMILIES = PRETRAINED, CONSOLIDATING, FROZEN, GENERATIVE, REGULARISED, REFERENCES
METHODS: dict[str, Method] = {name: each for family in _FAMILIES for name, each in family.items()}


class KeptSettings(CarrySettings, AfcPoSettings, VaeSettings, ExemplarSettings):
    """The common ones, and each method's own."""


def find_method(name: str) -> Method:
    """No package can take the name of one of ours."""
    if name in (ours := METHODS | {PATCH_BANK: FOR_FLAWS}):
        return ours[name]
    if name not in (plugins := plugin_places()):
        raise OnceseenError(
            f"Unknown method '{name}'. Choose from: {', '.join(METHODS | plugins)}. "
            "A method from another package needs that package installed."
        )
    return load_plugin(name, plugins[name])


def method_for(settings: LearningSettings) -> Method:
    return find_method(settings.method).as_set(settings)


def every_method() -> dict[str, Method]:
    """Without those of other packages that do not load."""
    found = dict(METHODS)
    for name in plugin_places():
        try:
            found[name] = find_method(name)
        except OnceseenError as error:
            log.warning("%s", error)
    return found
