"""The stream of sightings. Unlike the stream that teaches, it may lose records, and it expires."""

from pathlib import Path

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.settings import Settings
from onceseen_protocol.streams import parse_location
from onceseen_protocol.streams.folder import FolderStream
from onceseen_protocol.streams.interface import Reader, Writer
from onceseen_protocol.streams.kafka import KafkaWriter
from onceseen_protocol.streams.kafka_connection import Topic, client_options
from onceseen_protocol.streams.watched_topic import WatchedTopic

_LEAST_RETENTION_HOURS = 0.01


class Unknowns:
    """Making one checks the settings, and connects to nothing. Either side creates the stream."""

    def __init__(self, location: str, settings: Settings) -> None:
        self._place = parse_location(location)
        hours = max(settings.unknowns_hours, _LEAST_RETENTION_HOURS)
        changes = {"kafka_retention_hours": hours, "kafka_create_topic": True}
        self._settings = settings.model_copy(update=changes)
        self.name = str(self._place)
        if settings.stream and parse_location(settings.stream) == self._place:
            raise _not_its_own(self.name)
        if isinstance(self._place, Topic):
            client_options(self._place, settings)

    def writer(self) -> Writer:
        if isinstance(self._place, Topic):
            return KafkaWriter(self._place, self._settings)
        return _folder(self._place)

    def reader(self, group: str) -> Reader:
        if isinstance(self._place, Topic):
            return WatchedTopic(self._place, self._settings, group)
        return _folder(self._place)


def _folder(path: Path) -> FolderStream:
    """Any other kind holds labelled images, which must not be erased."""
    stream = FolderStream(path, create="unknowns")
    if stream.kind != "unknowns":
        stream.close()
        raise _not_its_own(path)
    return stream


def _not_its_own(place: object) -> OnceseenError:
    return OnceseenError(f"{place} is for labelled images. Give unknowns a stream of their own.")
