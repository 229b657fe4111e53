"""Publishing a camera's events to MQTT or to Kafka."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from prometheus_client import Counter

from onceseen_edge.outbox import Outbox
from onceseen_edge.video.tracking import Event
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.extras import require
from onceseen_protocol.records import Record
from onceseen_protocol.settings import Settings
from onceseen_protocol.streams.interface import Writer
from onceseen_protocol.streams.kafka import KafkaWriter
from onceseen_protocol.streams.kafka_connection import Topic, client_options
from onceseen_protocol.text import counted

MOST_UNSENT = 10_000
_SECONDS_TO_FINISH = 6


def connector(settings: Settings) -> Callable[[], Writer] | None:
    """Checks the settings, and connects to nothing."""
    if not settings.events:
        return None
    address = settings.events.get_secret_value().strip()
    if address.lower().startswith("kafka:"):
        client_options(topic := Topic.parse(address), settings)
        return partial(KafkaWriter, topic, settings)
    if not address.lower().startswith(("mqtt://", "mqtts://")):
        raise OnceseenError("Events go to mqtt://host/topic, mqtts://… or kafka://host:port/topic.")
    require("mqtt", "paho")
    from onceseen_edge.video.mqtt import MqttTopic, MqttWriter

    return partial(MqttWriter, MqttTopic(address, settings))


@contextmanager
def publishing(
    connect: Callable[[], Writer] | None, outcomes: Counter
) -> Iterator[Callable[[Event], None]]:
    if not connect:
        yield lambda _: None
        return
    outbox = Outbox("events", connect, outcomes, MOST_UNSENT, math.inf)

    def publish(event: Event) -> None:
        # Kafka keeps the order of the records that have one key.
        record = Record(json.dumps(event).encode(), key=str(event["camera"]).encode())
        outbox.put(lambda _: record)

    with outbox.running(_SECONDS_TO_FINISH):
        yield publish
    if unsent := len(outbox):
        raise OnceseenError(
            f"The video has ended, and {counted(unsent, 'event')} could not be sent."
        )
