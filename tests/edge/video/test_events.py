"""A camera's events, through a real Mosquitto and a real Kafka."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

import onceseen
from tests.edge.video.test_watch import picture
from tests.support.broker import read_all, reading
from tests.support.processes import background, free_port, wait_until
from tests.support.video import write_video


@contextmanager
def mosquitto(port):
    lines = f"listener {port} 127.0.0.1", "allow_anonymous true", "persistence true", "user root"
    Path("mosquitto.conf").write_text("\n".join(lines))
    with background(["mosquitto", "-c", "mosquitto.conf"], Path("mosquitto.log")) as started:
        started.wait_for("running")
        yield started


def watch(home, events, values=(0, 7, 4)):
    video = write_video("belt.mp4", [(picture(value), 1) for value in values])
    return onceseen.watch(video, home, events=events, camera_name="belt")


def test_no_event_is_lost_while_mosquitto_restarts(learned_home, mosquitto_installed):
    port, heard = free_port(), []
    # The broker keeps this one's messages while it is away.
    client = Client(CallbackAPIVersion.VERSION2, "listener", clean_session=False)
    client.on_message = lambda _client, _data, message: heard.append(json.loads(message.payload))
    events = watch(learned_home, f"mqtt://127.0.0.1:{port}/shop/belt")
    with mosquitto(port):
        client.on_subscribe = lambda *_: heard.append("subscribed")
        client.connect("127.0.0.1", port)
        client.subscribe("shop/#", qos=1)
        client.loop_start()
        wait_until(lambda: heard and heard.pop(), 10)
        seen = [next(events)]
        wait_until(lambda: heard, 30)
    seen.append(next(events))
    with mosquitto(port):
        seen.append(next(events))
        wait_until(lambda: len({each["id"] for each in heard}) == 3, 60)
        assert not list(events)
    client.loop_stop()
    assert [*{each["id"]: each for each in heard}.values()] == seen
    assert [(each["camera"], each["label"]) for each in seen] == [("belt", n) for n in "074"]


def test_kafka_gets_them_in_order(learned_home, broker):
    seen = list(watch(learned_home, topic := broker.topic(partitions=3)))
    with reading(topic) as reader:
        assert [json.loads(each.record.value) for each in read_all(reader)] == seen


@pytest.mark.parametrize(
    "address", ["mqtt://host", "mqtt://a:s3cret#@host/t", "mqtt://h/a/+", "events"]
)
def test_a_bad_address_is_refused_at_the_start_and_not_repeated(learned_home, address):
    with pytest.raises(onceseen.OnceseenError, match="mqtt://") as refusal:
        next(watch(learned_home, address, [0]))
    assert "s3cret" not in str(refusal.value)


def test_events_that_were_never_sent_are_an_error(learned_home):
    with pytest.raises(onceseen.OnceseenError, match="1 event could not be sent"):
        list(watch(learned_home, f"mqtt://127.0.0.1:{free_port()}/t", [0]))
