"""Giving a new home its learning settings, and holding an old one to them."""

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images import Preprocessing
from onceseen_protocol.settings import LearningSettings, Settings
from onceseen_trainer.encoders.cache import exported_encoder
from onceseen_trainer.encoders.source import find_weights, identify
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.state import State
from onceseen_trainer.methods import find_method


def set_up(home: Home, settings: Settings) -> State:
    """Needs the home's lock."""
    state = home.state()
    check_settings(state, settings)
    if state:
        return state
    cached = exported_encoder(settings.encoder, settings.cache_dir)
    for variant in cached.encoder.variants:
        home.blobs.copy_from(Blobs(cached.folder), variant.file)
    state = State(
        learning=LearningSettings.model_validate(settings.model_dump()),
        preprocessing=Preprocessing(width=cached.width, height=cached.height, crop=settings.crop),
        encoder=cached.encoder,
    )
    home.commit(state)
    return state


def check_settings(state: State | None, settings: Settings) -> None:
    find_method(settings.method)
    if settings.device == "cuda":
        raise OnceseenError("No method runs on a GPU in this release. Leave out --device.")
    if state is None:
        return
    for name in sorted(settings.model_fields_set & LearningSettings.model_fields.keys()):
        kept, given = getattr(state.learning, name), getattr(settings, name)
        if kept == given:
            continue
        if name == "encoder" and identify(find_weights(given)) == state.encoder.identity:
            continue
        raise OnceseenError(
            f"{settings.home} was made with {name} = {kept}, and cannot change to {given}. "
            "Leave the setting out, or choose a new --home."
        )
