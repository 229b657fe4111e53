import sqlite3
from contextlib import closing

import pytest
from kafka.admin import ConfigResource

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.records import Record
from onceseen_protocol.streams import kafka_topics, open_history, open_writer
from onceseen_protocol.streams.folder import FolderStream
from onceseen_protocol.streams.interface import RecordsLostError
from onceseen_trainer.pipeline.settings import load_settings
from tests.support.broker import PASSWORD, USERNAME, name_of, read_all, reading
from tests.support.photos import noise, write

RECORDS = [
    Record(b"first", (("label", "café".encode()), ("raw", b"\xff\x00")), b"key"),
    Record(b""),
    Record(bytes(900_000), (("label", b"large"),)),
]


@pytest.fixture(params=["folder", pytest.param("kafka", marks=pytest.mark.slow)])
def stream(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "stream")
    return request.getfixturevalue("broker").topic()


def test_records_come_back_whole_and_in_order(stream):
    write(stream, RECORDS)
    with reading(stream) as reader:
        deliveries = read_all(reader)
    assert [(d.offset, d.record) for d in deliveries] == list(enumerate(RECORDS))


def test_a_reader_resumes_at_its_position_under_the_same_id(stream):
    write(stream, RECORDS)
    with reading(stream) as first, reading(stream, {0: 2}) as second:
        assert first.id == second.id
        assert [delivery.offset for delivery in read_all(second)] == [2]


def test_a_queue_erases_every_byte_and_never_reuses_an_offset(tmp_path):
    values = [noise(side, side).tobytes() for side in (4, 10, 30, 100)] * 20
    with closing(FolderStream(tmp_path / "queue", create="queue")) as queue:
        queue.write(Record(value) for value in values)
        queue.write([Record(b"later")])
        queue.acknowledge({0: len(values)})
        left = b"".join(path.read_bytes() for path in (tmp_path / "queue").iterdir())
        assert b"later" in left
        assert not any(
            v[i : i + 16] in left for v in values[:4] for i in range(0, len(v) - 16, 256)
        )
        queue.acknowledge({0: len(values) + 1})
        queue.write([Record(b"last")])
        with pytest.raises(RecordsLostError, match="erased unread"):
            queue.read(10)
        assert [delivery.offset for delivery in queue.read(10)] == [len(values) + 1]


def test_a_stream_from_a_later_release_is_refused(tmp_path):
    write(tmp_path / "stream", RECORDS)
    with closing(sqlite3.connect(tmp_path / "stream" / "stream.db")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(OnceseenError, match="Upgrade"):
        FolderStream(tmp_path / "stream")


@pytest.mark.parametrize("location", ["localhost:9092/images", "kafka://host", "tcp://localhost/x"])
def test_a_mistyped_address_does_not_become_a_folder(location, tmp_path):
    with pytest.raises(OnceseenError, match="kafka://host:port/topic"):
        write(location, RECORDS)
    assert not any(tmp_path.iterdir())


def test_a_created_topic_has_one_partition_broker_time_and_a_retention_limit(broker):
    stream = broker.topic()
    name = stream.rpartition("/")[2]
    open_writer(stream, load_settings(kafka_retention_hours=2)).close()
    with broker.admin() as admin:
        assert len(admin.describe_topics([name])[0]["partitions"]) == 1
        configs = admin.describe_configs([ConfigResource("topic", name)])["topic"][name]
    assert configs["retention.ms"]["value"] == "7200000"
    assert configs["message.timestamp.type"]["value"] == "LogAppendTime"


def test_a_broker_that_refuses_a_roomy_topic_gets_a_small_one(broker, monkeypatch):
    monkeypatch.setattr(kafka_topics, "_PHOTO_BYTES", 2**31)
    write(stream := broker.topic(), RECORDS)
    with closing(open_history(stream, load_settings())) as topic:
        assert topic.configuration()["max.message.bytes"] == "1048588"


def test_records_larger_than_a_fetch_come_from_every_partition(broker):
    stream = broker.topic(3, configs={"max.message.bytes": "32000000"})
    sizes = {0: [5_000_000, 10, 5_000_000], 1: [31_900_000], 2: [10, 9_000_000]}
    with broker.producer(max_request_size=32_000_000) as producer:
        for partition, size in ((p, size) for p in sizes for size in sizes[p]):
            producer.send(name_of(stream), bytes(size), partition=partition).get()
    with reading(stream) as reader:
        found = read_all(reader)
    assert {p: [len(d.record.value) for d in found if d.partition == p] for p in sizes} == sizes


def secured(broker, protocol, **settings):
    trusted = {"kafka_security_protocol": protocol, "kafka_ca_file": broker.folder / "cert.pem"}
    if protocol == "SSL":
        login = {"kafka_cert_file": broker.folder / "keystore.pem"}
    else:
        login = {"kafka_username": USERNAME, "kafka_password": PASSWORD}
    return trusted | login | settings


@pytest.mark.parametrize(
    ("protocol", "mechanism"), [("SSL", None), ("SASL_SSL", "PLAIN"), ("SASL_SSL", "SCRAM-SHA-512")]
)
def test_tls_and_sasl(broker, protocol, mechanism):
    stream = broker.topic(listener=protocol)
    settings = secured(broker, protocol, kafka_sasl_mechanism=mechanism)
    with closing(open_writer(stream, load_settings(**settings))) as writer:
        writer.write(RECORDS)
    with reading(stream, **settings) as reader:
        assert [delivery.record for delivery in read_all(reader)] == RECORDS


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"kafka_password": "wrong"}, "(?i)authentication"), ({"kafka_ca_file": None}, "certificate")],
)
def test_a_refused_connection_names_its_cause(broker, change, cause):
    settings = load_settings(**secured(broker, "SASL_SSL", kafka_timeout_seconds=2, **change))
    with pytest.raises(OnceseenError, match=cause):
        open_writer(broker.topic(listener="SASL_SSL"), settings)
