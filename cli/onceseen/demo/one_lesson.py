"""A model that is taught one lesson in this process, in a home that is deleted afterwards."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from onceseen.api.using import loaded_follower
from onceseen.demo.steps import prepare_encoder, working
from onceseen_protocol.models.runtime import Model
from onceseen_protocol.sending import Outgoing, send_batches
from onceseen_protocol.streams.folder import FolderStream
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.service.trainer import train

# The user's own stream, home or store must not reach the demo.
_TAKEN_OVER = "encoder", "cache_dir", "threads"


def model_from(lesson: Sequence[Outgoing], given: TrainerSettings, **learning: object) -> Model:
    with TemporaryDirectory(prefix="onceseen-demo-") as scratch:
        places = {"home": Path(scratch, "home"), "stream": str(Path(scratch, "stream"))}
        settings = TrainerSettings.model_validate(
            {name: getattr(given, name) for name in _TAKEN_OVER} | places | learning
        )
        prepare_encoder(settings)
        with working("Teaching"):
            with closing(FolderStream(Path(scratch, "stream"), create="queue")) as stream:
                send_batches(stream, [lesson], settings)
            train(settings, once=True)
        model = loaded_follower(settings).model
    assert model
    return model
