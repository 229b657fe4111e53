"""Following objects from frame to frame, so that each is reported and counted once.

It needs neither SciPy nor OpenCV, which a node does not install."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import count

import numpy as np

from onceseen_protocol.models.objects import FoundObject, ScenePrediction
from onceseen_protocol.models.runtime import Floats, Prediction

Event = dict[str, object]

# How far an object may be from where it was expected, in its own widths and heights. A new one has
# no speed yet, and so gets more.
_REACH, _FIRST_REACH = 1.0, 1.75
# What another label adds to that distance.
_OTHER_LABEL = 0.3
# An object is past the line once its centre is this share of its size beyond it. One that rests on
# the line would otherwise cross it again and again.
_PAST = 0.15


@dataclass
class _Track:
    found: FoundObject
    names: deque[str]
    speed: Floats | None = None
    frames_missed: int = 0
    # Once its name is steady.
    number: int | None = None
    side: int = 0
    crossings: list[int] = field(default_factory=list)

    @property
    def expected(self) -> Floats:
        moved = 0 if self.speed is None else self.speed * (self.frames_missed + 1)
        return _centre(self.found) + moved

    def distance_to(self, found: FoundObject) -> float:
        """Under 1 if that may be the same object."""
        sizes = np.abs(np.log(_size(found) / _size(self.found))).max()
        apart = np.hypot(*(_centre(found) - self.expected) / _size(self.found))
        apart += sizes / 2 + _OTHER_LABEL * (found.label != self.found.label)
        return float(apart / (_FIRST_REACH if self.speed is None else _REACH))

    def move_to(self, found: FoundObject) -> None:
        step = (_centre(found) - _centre(self.found)) / (self.frames_missed + 1)
        self.speed = step if self.speed is None else (self.speed + step) / 2
        self.found, self.frames_missed = found, 0


class Tracker:
    """A name is steady once it has more than half of an object's last `frames`. The object is given
    up after twice that many frames without it."""

    def __init__(self, frames: int, line: tuple[float, ...] | None) -> None:
        self._frames, self._line = frames, np.reshape(line, (2, 2)) if line else None
        self._tracks: list[_Track] = []
        self._numbers = count(1)
        self._totals = {way: Counter[str]() for way in ("seen", "forward", "back")}

    @property
    def has_decided(self) -> bool:
        return bool(self._totals["seen"])

    def clear(self) -> None:
        self._tracks.clear()

    def events(self, prediction: Prediction) -> Iterator[Event]:
        assert isinstance(prediction, ScenePrediction)
        for track in self._matched(prediction.objects):
            track.names.append(track.found.name)
            self._note_side(track)
            if track.names.count(track.found.name) <= self._frames // 2:
                continue
            if not track.number:
                track.number = next(self._numbers)
                yield self._event(track, prediction, "seen") | {"event": "object"}
            # One that crossed before its name was steady counts now.
            while track.crossings:
                way = "forward" if track.crossings.pop(0) > 0 else "back"
                yield self._event(track, prediction, way) | {"event": "crossing", "direction": way}

    def _event(self, track: _Track, prediction: ScenePrediction, total: str) -> Event:
        self._totals[total][track.found.name] += 1
        about: Event = {"track": track.number, "version": prediction.version}
        about |= {"id": prediction.id, "object": prediction.objects.index(track.found)}
        return asdict(track.found) | about | {"counts": dict(self._totals[total])}

    def _matched(self, objects: list[FoundObject]) -> list[_Track]:
        """The tracks that are in this frame. The nearest pairs are made first."""
        pairs = [
            (distance, old, new)
            for old, track in enumerate(self._tracks)
            for new in _near(track, objects)
            if (distance := track.distance_to(objects[new])) < 1
        ]
        lost, unmatched = dict(enumerate(self._tracks)), dict(enumerate(objects))
        for _, old, new in sorted(pairs):
            if old in lost and new in unmatched:
                lost.pop(old).move_to(unmatched.pop(new))
        for track in lost.values():
            track.frames_missed += 1
        self._tracks = [each for each in self._tracks if each.frames_missed <= 2 * self._frames]
        self._tracks += [_Track(each, deque(maxlen=self._frames)) for each in unmatched.values()]
        return [each for each in self._tracks if not each.frames_missed]

    def _note_side(self, track: _Track) -> None:
        """Forward is to the right of a line that is drawn downwards."""
        if self._line is None:
            return
        along, offset = self._line[1] - self._line[0], _centre(track.found) - self._line[0]
        across = np.array([along[1], -along[0]])
        if abs(beyond := offset @ across) > _PAST * (_size(track.found) @ np.abs(across)):
            side = int(np.sign(beyond))
            if side == -track.side and 0 <= offset @ along <= along @ along:
                track.crossings.append(side)
            track.side = side


def _near(track: _Track, objects: list[FoundObject]) -> list[int]:
    """A quick first look, since a crowded scene has tens of thousands of pairs."""
    (x, y), (across, down) = track.expected.tolist(), (_FIRST_REACH * _size(track.found)).tolist()
    return [
        number
        for number, (left, top, right, bottom) in enumerate(each.box for each in objects)
        if abs((left + right) / 2 - x) < across and abs((top + bottom) / 2 - y) < down
    ]


def _centre(found: FoundObject) -> Floats:
    return np.add(found.box[:2], found.box[2:]) / 2


def _size(found: FoundObject) -> Floats:
    return np.subtract(found.box[2:], found.box[:2])
