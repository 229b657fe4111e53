"""Reaching a Kafka broker, and saying in one line why it cannot be reached."""

import logging
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kafka.errors import KafkaError, KafkaTimeoutError

from onceseen_protocol.errors import OnceseenError, StreamUnavailableError
from onceseen_protocol.settings import Settings

_HUNG_UP = "it hung up, as it does when authentication fails or the security protocol is wrong"
_SERVER = r"(?:[\w.-]+|\[[0-9a-f:]+\])(?::\d{1,5})?"
_URL = re.compile(rf"kafka://({_SERVER}(?:,{_SERVER})*)/([\w.-]{{1,249}})/?", re.I | re.A)


@dataclass(frozen=True)
class Topic:
    servers: str
    name: str

    @classmethod
    def parse(cls, url: str) -> "Topic":
        if "@" in url:
            raise OnceseenError(
                "Keep credentials out of the stream's address: "
                "set ONCESEEN_KAFKA_USERNAME and ONCESEEN_KAFKA_PASSWORD."
            )
        if match := _URL.fullmatch(url.strip()):
            return cls(match[1], match[2])
        raise OnceseenError(
            f"'{url}' is not of the form kafka://host:port/topic. "
            "A topic's name has only letters, digits, '.', '_' and '-'."
        )

    def __str__(self) -> str:
        return f"kafka://{self.servers}/{self.name}"


def client_options(topic: Topic, settings: Settings) -> dict[str, Any]:
    protocol = settings.kafka_security_protocol
    options: dict[str, Any] = {
        "bootstrap_servers": topic.servers.split(","),
        "bootstrap_timeout_ms": int(settings.kafka_timeout_seconds * 1000),
        "client_id": "onceseen",
        "security_protocol": protocol,
    }
    if "SSL" in protocol:
        options["ssl_context"] = _tls_context(settings)
    elif settings.kafka_ca_file or settings.kafka_cert_file:
        raise OnceseenError("TLS files are set, so set kafka_security_protocol to SSL or SASL_SSL.")
    if "SASL" in protocol:
        if not (settings.kafka_username and settings.kafka_password):
            raise OnceseenError(f"{protocol} needs the settings kafka_username and kafka_password.")
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password.get_secret_value()
    elif settings.kafka_username:
        raise OnceseenError(
            "kafka_username is set, so set kafka_security_protocol to SASL_SSL or SASL_PLAINTEXT."
        )
    return options


def connect(kind: Any, **options: Any) -> Any:
    """A kafka-python client that fails to start leaves its thread and sockets behind, which a
    trainer that keeps trying cannot afford."""
    client = kind.__new__(kind)
    try:
        client.__init__(**options)
    except KafkaError:
        if network := getattr(client, "_client", None):
            network.close()
        raise
    return client


def _tls_context(settings: Settings) -> ssl.SSLContext:
    password = settings.kafka_key_password
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            context.load_cert_chain(
                settings.kafka_cert_file,
                settings.kafka_key_file,
                password.get_secret_value() if password else "",
            )
    except OSError as error:
        raise OnceseenError(
            f"Cannot load the Kafka TLS files ({error}). They must be PEM files; "
            "check kafka_ca_file, kafka_cert_file, kafka_key_file and kafka_key_password."
        ) from error
    return context


class _FirstConnectionFailure(logging.Handler):
    """kafka-python raises a bare timeout for a refusal, a bad certificate or a bad password.
    Its last attempt is cut short by that timeout, so the first one tells more."""

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        if match := re.search(r"Bootstrap .*? failed: (.*?)( \(backoff|$)", record.getMessage()):
            # The hang-up may overtake the answer that gives the reason.
            self.cause = self.cause or (_HUNG_UP if "socket disconnected" in match[1] else match[1])


@contextmanager
def kafka_errors(topic: Topic) -> Iterator[None]:
    failure = _FirstConnectionFailure(logging.WARNING)
    logger = logging.getLogger("kafka.net.manager")
    logger.addHandler(failure)
    try:
        yield
    except KafkaError as error:
        if not error.retriable:
            raise OnceseenError(f"Kafka refused a request for {topic}: {error}") from error
        cause = (failure.cause or "no answer") if isinstance(error, KafkaTimeoutError) else error
        raise StreamUnavailableError(
            f"Cannot reach Kafka at {topic.servers} ({cause}). "
            "Check the address, that the broker runs, and the kafka_* settings."
        ) from error
    finally:
        logger.removeHandler(failure)
