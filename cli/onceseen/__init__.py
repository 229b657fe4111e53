"""Teach edge cameras new classes from a stream of images, and keep none of the images.

The names here, in `onceseen.plugins` and in `onceseen.testing` are the public API. Every other
module may change between releases.
"""

from importlib.metadata import version

from onceseen.api.changing import (
    accept,
    alias,
    combine,
    discard,
    forget,
    keep,
    merge,
    pause,
    promote,
    relabel,
    rename,
    resume,
    retry,
    rollback,
    set_metadata,
    undo,
    unlearn,
    upgrade,
)
from onceseen.api.measuring import doctor, evaluate, record, replay, report
from onceseen.api.naming import inbox, inbox_dismiss, inbox_images, inbox_name
from onceseen.api.sending import send, send_images
from onceseen.api.teaching import learn, lessons, methods, status, train
from onceseen.api.tokens import create_token, revoke_token, tokens
from onceseen.api.using import Predictor, export, serve, watch
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images.heat import Region
from onceseen_protocol.models.flaws import FlawPrediction
from onceseen_protocol.models.objects import FoundObject, ScenePrediction
from onceseen_protocol.models.runtime import Prediction
from onceseen_protocol.sending import SendReport
from onceseen_trainer.home.lessons import LessonStatus
from onceseen_trainer.service.status import Status

__version__ = version("onceseen")
__all__ = [
    "FlawPrediction",
    "FoundObject",
    "LessonStatus",
    "OnceseenError",
    "Prediction",
    "Predictor",
    "Region",
    "ScenePrediction",
    "SendReport",
    "Status",
    "accept",
    "alias",
    "combine",
    "create_token",
    "discard",
    "doctor",
    "evaluate",
    "export",
    "forget",
    "inbox",
    "inbox_dismiss",
    "inbox_images",
    "inbox_name",
    "keep",
    "learn",
    "lessons",
    "merge",
    "methods",
    "pause",
    "promote",
    "record",
    "relabel",
    "rename",
    "replay",
    "report",
    "resume",
    "retry",
    "revoke_token",
    "rollback",
    "send",
    "send_images",
    "serve",
    "set_metadata",
    "status",
    "tokens",
    "train",
    "undo",
    "unlearn",
    "upgrade",
    "watch",
]
