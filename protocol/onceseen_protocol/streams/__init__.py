"""Streams of records: a Kafka topic or a folder, behind one interface."""

from pathlib import Path

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.settings import Settings
from onceseen_protocol.streams.folder import FolderStream
from onceseen_protocol.streams.interface import History, Reader, Writer
from onceseen_protocol.streams.kafka import KafkaReader, KafkaWriter
from onceseen_protocol.streams.kafka_connection import Topic
from onceseen_protocol.streams.watched_topic import WatchedTopic
from onceseen_protocol.text import looks_like_address
from onceseen_protocol.trainer_client import TrainerClient, is_trainer


def open_reader(location: str, settings: Settings, group: str, create_folder: bool) -> Reader:
    """The group is the name under which Kafka's lag tools show this reader."""
    found = parse_location(location)
    if isinstance(found, Topic):
        return WatchedTopic(found, settings, group)
    return FolderStream(found, create="queue" if create_folder else None)


def open_history(location: str, settings: Settings) -> History:
    found = parse_location(location)
    if isinstance(found, Topic):
        return KafkaReader(found, settings, group=None)
    return FolderStream(found)


def open_writer(location: str, settings: Settings) -> Writer:
    if is_trainer(location):
        return TrainerClient(location, settings)
    found = parse_location(location)
    if isinstance(found, Topic):
        return KafkaWriter(found, settings)
    return FolderStream(found, create="queue")


def parse_location(location: str) -> Topic | Path:
    if location.lower().startswith("kafka:"):
        return Topic.parse(location)
    if looks_like_address(location):
        raise OnceseenError("A stream is either kafka://host:port/topic or a folder.")
    return Path(location).expanduser()
