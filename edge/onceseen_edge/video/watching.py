"""From a camera's frames to the moments at which the answer changes."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, replace
from datetime import datetime, timezone
from statistics import fmean

from onceseen_edge.node import Question
from onceseen_edge.served import served_by
from onceseen_edge.service import running_node
from onceseen_edge.video.camera import Camera
from onceseen_edge.video.events import connector, publishing
from onceseen_edge.video.tracking import Event, Tracker
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images import Pixels
from onceseen_protocol.images.likeness import blocks_of, is_like_any
from onceseen_protocol.models.runtime import Prediction
from onceseen_protocol.progress import log
from onceseen_protocol.settings import Settings

_STILL_WITHIN = 6


def watch(address: str, settings: Settings) -> Iterator[dict[str, object]]:
    served, *others = served_by(settings)
    if others:
        raise OnceseenError("A camera is watched with one model. Choose it with --model.")
    connect, name = connector(settings), settings.camera_name
    camera, follower = Camera(address), served.follower
    if camera.is_file:
        # A file has an end, so it does not wait for a model.
        follower.refresh()
    readers: dict[str, Vote | Tracker] = {
        "classes": Vote(settings.votes),
        "objects": Tracker(settings.votes, settings.line),
        "flaws": Vote(settings.votes),
    }
    connection = 0
    last: tuple[Pixels, Prediction] | None = None
    with (
        running_node([served], settings, listens=settings.port is not None) as node,
        publishing(connect, node.events) as publish,
        closing(camera.frames(settings.fps)) as frames,
    ):
        log.info("Watching %s", camera.name)
        for frame in frames:
            if (model := follower.model) is None:
                continue
            if settings.line and model.manifest.task != "objects":
                raise OnceseenError("--line needs a model that finds objects. Leave it out.")
            reader = readers[model.manifest.task]
            if frame.connection != connection:
                reader.clear()
                connection = frame.connection
            pixels = frame.pixels(settings.region)
            blocks = blocks_of(pixels)
            # Against the last frame that was classified, so that a slow change adds up.
            is_still = last and is_like_any(blocks, [last[0]], _STILL_WITHIN)
            # A hairline changes no block, so the next part in a fixture may look like the last.
            is_still = is_still and model.manifest.task != "flaws"
            if not (last and is_still and last[1].version == model.manifest.version):
                question = Question(served, model, None, time.perf_counter())
                last = blocks, node.classify(question, pixels).result().prediction
            served.live.look_at(name, pixels, last[1].unknown, is_video=True)
            for change in reader.events(last[1]):
                if node.feedback:
                    node.feedback.hold(served, model, last[1], name, pixels)
                now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
                publish(event := {"time": now, "seconds": frame.seconds, "camera": name, **change})
                yield event
    if not any(reader.has_decided for reader in readers.values()):
        log.warning("No answer won a vote. For a short clip, lower --votes or raise --fps.")


class Vote:
    """An answer wins with more than half of the last frames. All unknowns are one answer."""

    def __init__(self, frames: int) -> None:
        self._needed = frames // 2 + 1
        self._recent: deque[Prediction] = deque(maxlen=frames)
        self._winner: str | None = None

    @property
    def has_decided(self) -> bool:
        return self._winner is not None

    def clear(self) -> None:
        self._recent.clear()

    def events(self, prediction: Prediction) -> Iterator[Event]:
        if answer := self.cast(prediction):
            yield asdict(answer)

    def cast(self, prediction: Prediction) -> Prediction | None:
        """Gives the answer if it has changed, with the mean confidence of its frames."""
        self._recent.append(prediction)
        choice = _choice(prediction)
        agreeing = [each.confidence for each in self._recent if _choice(each) == choice]
        if choice == self._winner or len(agreeing) < self._needed:
            return None
        self._winner = choice
        return replace(prediction, confidence=round(fmean(agreeing), 4))


def _choice(prediction: Prediction) -> str:
    # No class has an empty name.
    return "" if prediction.unknown else prediction.label
