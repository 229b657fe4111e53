import socket
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY

import httpx
import pytest

from tests.support.photos import digit, sealed_digits, teach
from tests.support.processes import (
    UNFORKED,
    metrics,
    predictions,
    served_version,
    server,
    wait_until,
)

BOMB = zlib.compress(bytes(65_000_000), 1)
LAST_SYNC = ("onceseen_model_last_sync_timestamp_seconds",)


def test_http_and_the_predict_command_give_the_same_answer(edge, learned_home, digits):
    photo = digits / "train" / "7" / "0.png"
    answer = httpx.post(f"{edge.url}/predict", content=photo.read_bytes()).json()
    assert list(answer) == [
        "label",
        "confidence",
        "unknown",
        "top",
        "version",
        "class_id",
        "metadata",
        "familiarity",
        "id",
    ]
    assert (answer["label"], answer["version"], len(answer["top"])) == ("7", 5, 5)
    form = {"files": {"photo": ("a b.png", photo.read_bytes())}, "data": {"till": "7"}}
    answer["id"] = ANY
    assert httpx.post(f"{edge.url}/predict", **form).json() == answer
    assert predictions(photo, learned_home) == [{"path": str(photo), **answer}]


@pytest.mark.parametrize(
    ("sent", "code", "reason"),
    [
        ({"content": b""}, 400, "empty"),
        ({"json": {"image": "a.jpg"}}, 400, "not an image"),
        ({"content": digit(0, 0)[:60]}, 400, "damaged"),
        ({"files": {"a": digit(0, 0), "b": digit(1, 0)}}, 400, "one file, and has 2"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "damaged"),
        ({"content": b"x", "headers": {"Content-Encoding": "br"}}, 415, "gzip"),
        ({"content": b"not gzip", "headers": {"Content-Encoding": "gzip"}}, 400, "Encoding"),
        ({"content": BOMB, "headers": {"Content-Encoding": "deflate"}}, 413, "64 MB"),
    ],
)
def test_a_bad_request_gets_a_4xx_with_the_reason(edge, sent, code, reason):
    answer = httpx.post(f"{edge.url}/predict", **sent)
    assert answer.status_code == code
    assert reason in answer.json()["error"]


def test_an_oversized_upload_is_refused_before_it_is_read(edge):
    with socket.create_connection(("127.0.0.1", httpx.URL(edge.url).port), timeout=30) as client:
        client.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 999999999\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 413")


def test_a_node_waits_for_its_first_model_and_then_fails_no_request_across_swaps(home, tmp_path):
    with server(
        "serve", "--models", home / "models", log=tmp_path / "log", program=UNFORKED
    ) as node:
        node.wait_for("Waiting for the first model")
        assert httpx.get(f"{node.url}/v2/health/live").status_code == 200
        assert httpx.get(f"{node.url}/v2/health/ready").status_code == 503
        assert httpx.post(f"{node.url}/predict", content=digit(0, 0)).status_code == 503
        teach(home, sealed_digits("first", [0, 1]))
        wait_until(lambda: served_version(node) == 1)
        stop, seen = threading.Event(), set()

        def keep_asking():
            with httpx.Client(base_url=node.url, timeout=60) as client:
                while not stop.is_set():
                    answer = client.post("/predict", content=digit(0, 0)).raise_for_status().json()
                    seen.add((answer["version"], answer["label"]))

        with ThreadPoolExecutor() as pool:
            clients = [pool.submit(keep_asking) for _ in range(3)]
            try:
                for version in range(2, 6):
                    teach(home, sealed_digits("next", [version]))
                    wait_until(lambda version=version: (version, "0") in seen, seconds=30)
            finally:
                stop.set()
        assert [client.exception() for client in clients] == [None] * 3
    assert node.process.returncode == 0
    assert {label for _, label in seen} == {"0"}


def test_a_node_restarts_with_its_trainer_gone(home, tmp_path):
    teach(home, sealed_digits("first", [0, 1]))
    with server("train", "--home", home, log=tmp_path / "trainer") as trainer:
        with server("serve", "--models", trainer.url, log=tmp_path / "first") as node:
            wait_until(lambda: metrics(node)[LAST_SYNC] > 0)
            stopped_at = time.time()
        assert httpx.put(f"{trainer.url}/current.json", content=b"{}").status_code == 405
        assert httpx.get(f"{trainer.url}/%2e%2e/home.db").status_code == 404
    with server("serve", "--models", trainer.url, log=tmp_path / "second") as node:
        node.wait_for("Cannot reach.*Serving version 1")
        assert httpx.post(f"{node.url}/predict", content=digit(1, 0)).json()["label"] == "1"
        assert stopped_at - 60 < metrics(node)[LAST_SYNC] < stopped_at + 1
