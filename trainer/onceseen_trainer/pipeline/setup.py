"""Giving a new home its learning settings, and holding an old one to them."""

from collections.abc import Sequence
from functools import partial

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images import Preprocessing
from onceseen_protocol.streams.interface import Reader
from onceseen_trainer.encoders.cluster import check_address
from onceseen_trainer.encoders.devices import uses_gpu
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.commands import Command
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.state import Setup, State
from onceseen_trainer.learners.catalogue import KeptSettings, method_for
from onceseen_trainer.learners.settings import ENCODING
from onceseen_trainer.pipeline.commands import submit
from onceseen_trainer.pipeline.intake.preview import preview
from onceseen_trainer.pipeline.policy import policy_for
from onceseen_trainer.pipeline.readers import reader_for
from onceseen_trainer.pipeline.settings import Policy, TrainerSettings

# They do not change what the state means, and they are the way out of a failed update.
ADJUSTABLE = {"epochs", "batch_size", "learning_rate", "later_learning_rate"}


def set_up(
    home: Home, settings: TrainerSettings, readers: Sequence[Reader] = (), wait: bool = False
) -> Setup | None:
    """Needs the home's lock. A network is chosen to suit the readers' first images, so until there
    are some, its home is not set up."""
    check_settings(home, settings)
    if not (before := home.setup() or _start(home, settings, readers, wait)):
        return None
    given = settings.model_dump(include=ADJUSTABLE & settings.model_fields_set)
    learning, policy = before.learning.model_copy(update=given), policy_for(settings, before)
    if (setup := before.model_copy(update={"learning": learning, "policy": policy})) != before:
        budget = before.policy.get("reject_budget", Policy().reject_budget)
        with home.transaction():
            home.adjust(given, policy)
            if learning != before.learning:
                home.batches.retry_failed()
            if policy.get("reject_budget", budget) != budget and home.state().classes:
                submit(home, Command(action="recalibrate"))
    return setup


def _start(
    home: Home, settings: TrainerSettings, readers: Sequence[Reader], wait: bool
) -> Setup | None:
    look = partial(preview, readers, home if wait else None, settings.pixel_range)
    if not (start := method_for(settings).start(settings, look)):
        return None
    if cached := start.encoder:
        for variant in cached.encoder.variants:
            home.blobs.copy_from(Blobs(cached.folder), variant.file)
    learning = KeptSettings.model_validate(settings.model_dump() | start.chosen)
    reader = reader_for(learning)
    framing = learning.model_dump(include={"crop", "pixel_range", "tiles"}) | reader.framing
    size = Preprocessing(width=start.width, height=start.height, **framing)
    with home.transaction():
        home.set_up(setup := Setup(learning=learning, policy=reader.policy, preprocessing=size))
        home.commit(State(encoder=cached.encoder if cached else None), None, None, {})
    return setup


def check_settings(home: Home | None, settings: TrainerSettings) -> str | None:
    """Gives a warning, if there is one."""
    method, setup = method_for(settings), home.setup() if home else None
    uses_gpu(settings.device)
    policy_for(settings, setup)
    if settings.workers:
        check_address(settings.workers)
    if not (home and setup):
        reader_for(settings).check()
        return method.check(settings)
    fixed = KeptSettings.model_fields.keys() - ADJUSTABLE
    method, as_kept = (
        method_for(setup.learning),
        settings.model_copy(update=dict(setup.learning)),
    )
    for name in sorted(
        settings.model_fields_set & fixed, key=lambda n: (n != "task", n != "method", n)
    ):
        kept, given = getattr(setup.learning, name), getattr(settings, name)
        encoder = home.state().encoder if name == "encoder" and kept != given else None
        if kept != given and not (encoder and method.has_encoder(as_kept, given, encoder)):
            moving = " move the home with 'onceseen upgrade'," if name in ENCODING else ""
            raise OnceseenError(
                f"{settings.home} was made with {name} = {'unset' if kept is None else kept}, and "
                f"cannot change to {given}. Leave the setting out,{moving} or start a new home "
                "with --home DIR."
            )
    return None
