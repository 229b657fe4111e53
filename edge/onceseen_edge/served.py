"""One of a node's models."""

from onceseen_edge.follower import Follower
from onceseen_edge.live import LiveMetrics
from onceseen_edge.metrics import ModelMetrics
from onceseen_edge.poller import Poller
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.settings import ONLY_MODEL, Settings
from onceseen_protocol.trainer_client import root_and_model


class Served:
    def __init__(self, settings: Settings) -> None:
        self.follower = Follower(settings)
        self.given_name, self.name = settings.model, settings.model or ONLY_MODEL
        # For its records' header `model`. The store's address has it, if that is the trainer's.
        self.trainers_name = root_and_model(settings.store)[1] or settings.model
        self.poller = Poller(self.follower, settings.poll_seconds)
        self.metrics = ModelMetrics(self.poller)
        self.live = LiveMetrics(self.name, self.metrics.registry)


def served_by(settings: Settings) -> list[Served]:
    if not isinstance(settings.models, dict) or settings.model:
        return [Served(settings)]
    if isinstance(settings.pin_version, int) and len(settings.models) > 1:
        raise OnceseenError(
            "Each model has its own versions, so several can be pinned only to stable."
        )
    return [Served(settings.model_copy(update={"model": name})) for name in settings.models]
