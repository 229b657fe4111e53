"""Slow, vanished and too many clients, against a node whose workers can be held."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from onceseen_edge.http.app import edge_app
from onceseen_edge.node import Node
from onceseen_edge.served import served_by
from onceseen_protocol import bodies, server
from onceseen_protocol.cores import usable_cores
from onceseen_protocol.images import decode
from onceseen_trainer.pipeline.settings import TrainerSettings
from tests.support.photos import digit
from tests.support.processes import metrics, wait_until

PHOTO = digit(0, 0)
HEAD = b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture
def node(learned_home):
    models = dict.fromkeys(["onceseen", "other"], learned_home)
    settings = TrainerSettings(
        models=models, port=0, max_waiting_requests=2, threads=2, cache_dir="cache"
    )
    for each in (served := served_by(settings)):
        each.follower.refresh()
    with ExitStack() as stack:
        workers = stack.enter_context((node := Node(served, settings)).pool)
        url = stack.enter_context(server.serving(edge_app(node, settings), settings, 0))

        def connect(data):
            address = "127.0.0.1", httpx.URL(url).port
            client = stack.enter_context(socket.create_connection(address, timeout=30))
            client.sendall(data)
            return client

        def ask():
            return httpx.post(f"{url}/predict", content=PHOTO)

        yield SimpleNamespace(
            url=url, workers=workers, connect=connect, ask=ask, model=served[0].follower.model
        )


def test_slow_uploads_take_no_place_from_others(node):
    for _ in range(5):
        node.connect(HEAD % 999 + b"a little")
    assert node.ask().status_code == 200


def test_an_overloaded_node_says_so_and_does_no_work_for_clients_that_left(node):
    free = threading.Event()
    try:
        for _ in range(2):
            node.workers.submit(free.wait)
        clients = [node.connect(HEAD % len(PHOTO) + PHOTO) for _ in range(2)]
        wait_until(lambda: node.workers._work_queue.qsize() == 2, 10)
        refusal = node.ask()
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        # Another model has places of its own.
        node.connect(HEAD.replace(b"predict", b"predict?model=other") % len(PHOTO) + PHOTO)
        wait_until(lambda: node.workers._work_queue.qsize() == 3, 10)
        for client in clients:
            client.close()
        wait_until(lambda: metrics(node)["onceseen_refused_requests_total", "400"] == 2, 10)
    finally:
        free.set()
    assert node.ask().status_code == 200
    assert metrics(node)["onceseen_prediction_duration_seconds_count", "onceseen"] == 1


def test_a_stalled_upload_counts_towards_the_memory_limit_until_it_gets_408(node, monkeypatch):
    monkeypatch.setattr(bodies, "UPLOAD_SECONDS", 2)
    monkeypatch.setattr(bodies, "MAX_WAITING_BYTES", 1000)
    stalled = node.connect(HEAD % 999 + bytes(990))
    wait_until(lambda: node.ask().status_code == 503, 10)
    assert stalled.recv(100).startswith(b"HTTP/1.1 408")
    assert node.ask().status_code == 200


def test_a_connection_whose_headers_never_end_is_closed_and_a_slow_body_is_not(node, monkeypatch):
    monkeypatch.setattr(server, "_IDLE_SECONDS", 0.3)
    uploading = node.connect(HEAD % len(PHOTO))
    assert [node.connect(data).recv(100) for data in (b"", b"POST /predict HT")] == [b"", b""]
    uploading.sendall(PHOTO)
    assert uploading.recv(100).startswith(b"HTTP/1.1 200")


def test_an_embedding_is_the_same_bits_alone_and_under_load(node):
    images = [decode(digit(n % 10, n), node.model.manifest.preprocessing) for n in range(60)]
    alone = list(map(node.model.encoder.embed, images))
    with ThreadPoolExecutor(8) as pool:
        assert np.array_equal(list(pool.map(node.model.encoder.embed, images)), alone)


@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/a.slice/b.service", {"a.slice/cpu.max": "20000 100000"}, 1),
        ("1:memory:/\n4:cpu,cpuacct:/docker/1", {"quota_us": "400000", "period_us": "100000"}, 4),
        ("4:cpu,cpuacct:/", {"quota_us": "-1", "period_us": "100000"}, 16),
    ],
)
def test_the_threads_follow_a_cpu_quota(group, files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16))
    prefix = "" if group.startswith("0") else "cpu,cpuacct/cpu.cfs_"
    files = {f"sys/fs/cgroup/{prefix}{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_cores(tmp_path) == cores
