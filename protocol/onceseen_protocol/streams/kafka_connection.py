"""Reaching a Kafka broker, and saying in one line why it cannot be reached."""

import logging
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kafka.errors import (
    KafkaError,
    KafkaTimeoutError,
    SaslAuthenticationFailedError,
    UnsupportedSaslMechanismError,
)
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport

from onceseen_protocol.errors import OnceseenError, StreamUnavailableError
from onceseen_protocol.settings import Settings

ACL_ADVICE = "Grant the ACLs that docs/reference/security.md lists for this role."
_HUNG_UP = "it hung up, as it does when it restarts or kafka_security_protocol is wrong"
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


def _hear_last_answers(transport: Any) -> None:
    """kafka-python drops an answer that arrives together with a hang-up, as a refused login does.
    A wrong password would then look like a restart."""
    receive = transport._sock_recv

    def answer_first(self: Any) -> tuple[bytes, Exception | None]:
        data, error = receive(self)
        # The next read meets the hang-up again.
        return data, None if data else error

    transport._sock_recv = answer_first


_hear_last_answers(KafkaTCPTransport)
_hear_last_answers(KafkaSSLTransport)


class _LastConnectionFailure(logging.Handler):
    """kafka-python raises a bare timeout for a refusal, a bad certificate or a bad password, and
    only logs the cause of each attempt. The last counts, since a broker may be restarting."""

    cause: object = None

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection") and isinstance(record.args, tuple):
            cause = record.args[1]
            # Running out of time says nothing, at whichever step of a login it happens.
            if not re.search("time(d )?out", str(cause), re.I):
                self.cause = cause


@contextmanager
def kafka_errors(topic: Topic) -> Iterator[None]:
    failure = _LastConnectionFailure(logging.WARNING)
    logger = logging.getLogger("kafka.net.manager")
    logger.addHandler(failure)
    try:
        yield
    except KafkaError as error:
        raise _explained(error, failure.cause, topic) from error
    finally:
        logger.removeHandler(failure)


def _explained(error: KafkaError, last_failure: object, topic: Topic) -> OnceseenError:
    cause = (last_failure or "no answer") if isinstance(error, KafkaTimeoutError) else error
    if isinstance(cause, SaslAuthenticationFailedError | UnsupportedSaslMechanismError):
        # One refusal of a login that has worked may be a broker that is not ready yet.
        kind = StreamUnavailableError if cause is error else OnceseenError
        return kind(
            f"Kafka at {topic.servers} refused the login ({str(cause).rpartition('Error: ')[2]}). "
            "Check kafka_username, kafka_password and kafka_sasl_mechanism."
        )
    # The producer passes some of these on as text, in an error of no particular class.
    if denial := re.search(r"\w+AuthorizationFailed", str(error)):
        return OnceseenError(
            f"Kafka denies this user access to {topic} ({denial[0]}). {ACL_ADVICE}"
        )
    if not error.retriable:
        return OnceseenError(f"Kafka refused a request for {topic}: {error}")
    if "socket disconnected" in str(cause):
        cause = _HUNG_UP
    return StreamUnavailableError(
        f"Cannot reach Kafka at {topic.servers} ({cause}). "
        "Check the address, that the broker runs, and the kafka_* settings."
    )
