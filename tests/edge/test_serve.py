import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from onceseen_edge import app
from onceseen_edge.follower import Follower
from onceseen_edge.poller import Poller
from onceseen_protocol.server import serving
from onceseen_protocol.settings import Settings
from tests.support.photos import digit, sealed_digits, teach
from tests.support.processes import metrics, predictions, served_version, server, wait_until

LAST_SYNC = ("onceseen_model_last_sync_timestamp_seconds",)


@pytest.fixture(scope="module")
def edge(learned_home, tmp_path_factory):
    with server(
        "serve", "--home", learned_home, log=tmp_path_factory.mktemp("edge") / "log"
    ) as node:
        wait_until(lambda: served_version(node))
        yield node


def test_http_and_the_predict_command_give_the_same_answer(edge, learned_home, digits):
    photo = digits / "train" / "7" / "0.png"
    answer = httpx.post(f"{edge.url}/predict", content=photo.read_bytes()).json()
    assert list(answer) == ["label", "confidence", "unknown", "top", "version"]
    assert (answer["label"], answer["version"], len(answer["top"])) == ("7", 5, 5)
    assert predictions(photo, learned_home) == [{"path": str(photo), **answer}]


@pytest.mark.parametrize(
    ("sent", "code", "reason"),
    [
        ({"content": b""}, 400, "empty"),
        ({"json": {"image": "a.jpg"}}, 400, "not an image"),
        ({"content": digit(0, 0)[:60]}, 400, "damaged"),
        ({"files": {"file": digit(0, 0)}}, 415, "--data-binary"),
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
    with server("serve", "--models", home / "models", log=tmp_path / "log") as node:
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


def test_an_overloaded_node_says_so_and_recovers(learned_home, tmp_path):
    arguments = "serve", "--home", learned_home
    with server(*arguments, log=tmp_path / "log", max_waiting_requests=2) as node:
        wait_until(lambda: served_version(node))

        def ask():
            return httpx.post(f"{node.url}/predict", content=digit(0, 0))

        with ExitStack() as stack:
            for _ in range(2):
                address = "127.0.0.1", httpx.URL(node.url).port
                stalled = stack.enter_context(socket.create_connection(address))
                stalled.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n")
            wait_until(lambda: ask().status_code == 503)
            assert ask().headers["Retry-After"] == "1"
            assert metrics(node)["onceseen_refused_requests_total", "503"] >= 2
        wait_until(lambda: ask().status_code == 200)


def test_a_stalled_upload_counts_towards_the_memory_limit_until_it_gets_408(
    learned_home, monkeypatch
):
    monkeypatch.setattr(app, "UPLOAD_SECONDS", 3)
    monkeypatch.setattr(app, "MAX_WAITING_BYTES", 1000)
    settings = Settings(home=learned_home, port=0)
    (follower := Follower(settings, keep_copy=False)).refresh()
    with (
        ThreadPoolExecutor() as workers,
        serving(app.edge_app(Poller(follower, 1), workers, settings), settings, 0) as url,
        socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30) as stalled,
    ):

        def ask():
            return httpx.post(f"{url}/predict", content=digit(0, 0)).status_code

        stalled.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 999\r\n\r\n")
        stalled.sendall(bytes(990))
        wait_until(lambda: ask() == 503, 10)
        assert stalled.recv(100).startswith(b"HTTP/1.1 408")
        assert ask() == 200
