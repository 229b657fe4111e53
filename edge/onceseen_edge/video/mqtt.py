"""Publishing to an MQTT broker, as a stream's writer does."""

import ssl
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from onceseen_protocol.errors import OnceseenError, StreamUnavailableError
from onceseen_protocol.records import Record
from onceseen_protocol.settings import Settings

_SECONDS = 10
_AT_LEAST_ONCE = 1


class MqttTopic:
    """Making one checks the address, and connects to nothing."""

    def __init__(self, address: str, settings: Settings) -> None:
        try:
            self.url = url = urlsplit(address)
            self.is_tls = url.scheme == "mqtts"
            self.host, self.port = url.hostname or "", url.port or (8883 if self.is_tls else 1883)
            self.topic = unquote(url.path[1:])
            if not (self.host and self.topic) or {"+", "#"} & {
                *self.topic,
                *address.rpartition("@")[2],
            }:
                raise ValueError
        except ValueError:
            raise OnceseenError(
                "Write an MQTT topic as mqtt://user:password@host:1883/topic, without wildcards. "
                "In a password, write / as %2F, ? as %3F and # as %23."
            ) from None
        self.ca_file, self.name = settings.mqtt_ca_file, f"{url.scheme}://{self.host}:{self.port}"


class MqttWriter:
    """It does not reconnect. Its outbox makes another, and sends again what was not confirmed."""

    def __init__(self, topic: MqttTopic) -> None:
        self._topic, answered, refusals = topic, threading.Event(), []
        self._client = client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)

        def on_answer(_client: Client, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
            refusals.extend([reason] * reason.is_failure)
            answered.set()

        client.on_connect = client.on_disconnect = on_answer
        if name := topic.url.username:
            client.username_pw_set(unquote(name), unquote(topic.url.password or ""))
        try:
            if topic.is_tls:
                client.tls_set_context(ssl.create_default_context(cafile=topic.ca_file))
            client.connect(topic.host, topic.port)
        except (OSError, ValueError) as error:
            raise StreamUnavailableError(f"{topic.name} does not answer ({error})") from None
        client.loop_start()
        if not answered.wait(_SECONDS) or refusals:
            reason = refusals[0] if refusals else "no answer"
            self.close()
            raise StreamUnavailableError(f"{topic.name} refuses the connection ({reason})")

    def write(self, records: Iterable[Record]) -> None:
        for record in records:
            message = self._client.publish(self._topic.topic, record.value, _AT_LEAST_ONCE)
            # It raises this once the connection is gone.
            with suppress(RuntimeError):
                message.wait_for_publish(_SECONDS)
                if message.is_published():
                    continue
            raise StreamUnavailableError(f"{self._topic.name} no longer answers")

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()
