"""The checks of the broker, the topic and the stores."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from onceseen.checks.finding import Finding
from onceseen.checks.machine import has_home, room_in
from onceseen_edge.follower import Follower, NoModelError
from onceseen_protocol.errors import DamagedFileError, OnceseenError
from onceseen_protocol.models.store import FolderStore, versions_in
from onceseen_protocol.server import check_listening
from onceseen_protocol.streams import open_history
from onceseen_protocol.streams.kafka import KafkaReader
from onceseen_protocol.streams.kafka_connection import ACL_ADVICE
from onceseen_protocol.streams.kafka_topics import bytes_needed, bytes_wanted
from onceseen_protocol.streams.unknowns import Unknowns
from onceseen_protocol.text import counted
from onceseen_protocol.trainer_client import TrainerClient
from onceseen_trainer.home.home import Home
from onceseen_trainer.pipeline.mirror import destination_of, mirror_of
from onceseen_trainer.pipeline.policy import with_policy
from onceseen_trainer.pipeline.settings import TrainerSettings

_HOUR_MS = 3_600_000
# A trainer that stops on a Friday is noticed on Monday.
_LEAST_HOURS, _MOST_HOURS = 72, 31 * 24
_LEAST_RETENTION_BYTES = 10**9
_ORDINARY_PHOTO_BYTES = 8_000_000
_STREAM_SETTINGS = {
    "retention.ms",
    "retention.bytes",
    "cleanup.policy",
    "message.timestamp.type",
    "max.message.bytes",
}
_WITHHELD = Finding(
    "warn",
    "The broker withholds the topic's settings, so they are not checked.",
    "Grant this user DescribeConfigs on the topic.",
)


def server(settings: TrainerSettings) -> Iterator[Finding]:
    if settings.model_fields_set & {"host", "tls_cert_file", "tls_key_file"}:
        check_listening(settings)
        yield Finding("ok", f"A server can listen on {settings.host}.")


def trainer(settings: TrainerSettings) -> Iterator[Finding]:
    if settings.trainer:
        with closing(TrainerClient(settings.trainer, settings)) as client:
            client.ask("GET", "status")
        yield Finding("ok", f"The trainer answers, and has the model {client.model}.")


def stream(settings: TrainerSettings) -> Iterator[Finding]:
    if not settings.stream:
        return
    with closing(open_history(settings.stream, settings)) as opened:
        held = opened.held()
        records = counted(sum(map(len, held.values())), "record")
        yield Finding("ok", f"{opened.name} holds {records} in {counted(len(held), 'partition')}.")
        if isinstance(opened, KafkaReader):
            yield from _rights(opened)
            if config := _settings_of(opened, _STREAM_SETTINGS):
                yield from _topic(config, opened.name.rpartition("/")[2], settings)
            else:
                yield _WITHHELD


def unknowns(settings: TrainerSettings) -> Iterator[Finding]:
    """Like a node, it makes the stream if it is missing."""
    if not settings.unknowns:
        return
    Unknowns(settings.unknowns, settings).writer().close()
    with closing(open_history(settings.unknowns, settings)) as opened:
        yield Finding("ok", f"Nodes can send what they do not know to {opened.name}.")
        if isinstance(opened, KafkaReader):
            yield from _rights(opened)
            wanted = settings.unknowns_hours
            if not (config := _settings_of(opened, {"retention.ms"})):
                yield _WITHHELD
            elif not 0 <= int(config["retention.ms"]) <= max(wanted, 1) * _HOUR_MS:
                fix = _alter(
                    opened.name.rpartition("/")[2], f"retention.ms={wanted * _HOUR_MS:.0f}"
                )
                yield Finding("warn", "The topic keeps them for longer than unknowns_hours.", fix)


def _rights(topic: KafkaReader) -> Iterator[Finding]:
    """Counting records needs only Describe. Which right is wanted depends on the machine's role."""
    if (rights := topic.rights()) is None or {"READ", "WRITE"} <= rights:
        return
    if "READ" in rights:
        yield Finding("ok", "This user may read the topic, as a trainer does, but not write to it.")
    elif "WRITE" in rights:
        yield Finding("ok", "This user may write to the topic, but not read it as a trainer does.")
    else:
        yield Finding("fail", "This user may neither read the topic nor write to it.", ACL_ADVICE)


def _settings_of(topic: KafkaReader, names: set[str]) -> dict[str, str] | None:
    config = topic.configuration()
    return config if all(config.get(name) for name in names) else None


def _alter(topic: str, change: str) -> str:
    return (
        f"kafka-configs.sh --bootstrap-server BROKER --alter --topic {topic} --add-config {change}"
    )


def _topic(config: dict[str, str], name: str, settings: TrainerSettings) -> Iterator[Finding]:
    alter = partial(_alter, name)
    hours = int(config["retention.ms"]) / _HOUR_MS
    wanted = settings.kafka_retention_hours
    keep_as_set = alter(f"retention.ms={int(wanted * _HOUR_MS)}")
    # A figure that the operator has set draws no warning.
    if hours < 0 or hours > max(_MOST_HOURS, wanted):
        period = "for ever" if hours < 0 else f"for {hours / 24:,.0f} days"
        yield Finding("warn", f"The topic keeps images {period}.", keep_as_set)
    elif hours < min(_LEAST_HOURS, wanted):
        detail = f"The topic keeps images for {hours:.3g} hours, so a longer outage loses them."
        yield Finding("warn", detail, keep_as_set)
    else:
        yield Finding("ok", f"The topic keeps images for {hours:g} hours.")
    if 0 <= (size := int(config["retention.bytes"])) < _LEAST_RETENTION_BYTES:
        detail = f"A partition keeps only {size / 1e6:,.0f} MB, which one batch can pass."
        yield Finding("warn", detail, alter("retention.bytes=-1"))
    if "compact" in config["cleanup.policy"]:
        detail = "The topic is compacted, so it drops all but one image of each batch."
        yield Finding("fail", detail, alter("cleanup.policy=delete"))
    if config["message.timestamp.type"] != "LogAppendTime":
        detail = (
            "Producers set the times, so one with a wrong clock sends images that expire early."
        )
        yield Finding("warn", detail, alter("message.timestamp.type=LogAppendTime"))

    most = int(config["max.message.bytes"])
    detail = f"The topic takes records of {most:,} bytes"
    make_room = alter(f"max.message.bytes={bytes_wanted(settings)}")
    if most < bytes_needed(settings):
        detail += f", and max_record_bytes is {settings.max_record_bytes:,}."
        yield Finding("fail", detail, make_room)
    elif most < _ORDINARY_PHOTO_BYTES:
        detail += ", so a phone's photo fits only if its producer shrinks it, as 'send' does."
        yield Finding("warn", detail, make_room)
    else:
        yield Finding("ok", f"{detail}.")


def store(settings: TrainerSettings) -> Iterator[Finding]:
    if settings.models:
        yield from _as_a_node(settings, settings.public_key_file)
    elif has_home(settings):
        yield from _as_a_node(settings, settings.public_key_file or _own_key(settings))


def _own_key(settings: TrainerSettings) -> Path | None:
    return own if (own := settings.home / "public-key.pem").exists() else None


def _as_a_node(settings: TrainerSettings, key: Path | None) -> Iterator[Finding]:
    # As a new node would, and without disturbing one that runs.
    with tempfile.TemporaryDirectory() as scratch:
        changes = {"cache_dir": Path(scratch), "device": "cpu", "public_key_file": key}
        follower = Follower(settings.model_copy(update=changes))
        try:
            follower.refresh()
        except NoModelError as error:
            yield Finding("warn", str(error), "Teach the trainer a batch, or check the address.")
            return
        except OnceseenError as error:
            fix = "Check the address and public_key_file."
            if isinstance(error, DamagedFileError):
                fix = "A running trainer publishes it again. Start the trainer if it is stopped."
            yield Finding.of_error(str(error), fix)
            return
    assert follower.model
    version = follower.model.manifest.version
    yield Finding("ok", f"Version {version} in {follower.store.location} is whole, and runs.")
    if key:
        yield Finding("ok", f"Its signature matches {key}.")
    else:
        fix = "Copy public-key.pem from the trainer's home, and set public_key_file to it."
        yield Finding("warn", "Its signature is not checked.", fix)


def publishing(settings: TrainerSettings) -> Iterator[Finding]:
    if has_home(settings):
        with Home(settings.home) as home:
            if mirror := mirror_of(home, settings := with_policy(settings, home.setup())):
                mirror.check_destination()
    if not (target := destination_of(settings)):
        return
    if isinstance(target, FolderStore):
        yield room_in(target.root, "publish_to")
    else:
        target.listing()
        target.put(trial := "doctor.txt", b"A trial by onceseen doctor. It may be deleted.")
        target.delete([trial])
        yield Finding("ok", f"The trainer may list, write and delete in {target.location}.")
    if has_home(settings) and versions_in(target.listing()):
        there = settings.model_copy(update={"models": target.location})
        yield from _as_a_node(there, _own_key(settings))
