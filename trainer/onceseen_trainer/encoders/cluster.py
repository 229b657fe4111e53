"""Work on images, spread over a Ray cluster. Ray schedules it and retries it.

Ray may write whatever it carries to disk. So everything is encrypted, under a key that is small
enough to go only in messages. What the cluster fails to do is done here, with the same result."""

import logging
import math
import os
import pickle
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib.metadata import version
from itertools import chain
from typing import Any, TypeVar
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.extras import require
from onceseen_protocol.progress import log

Item = TypeVar("Item")
Result = TypeVar("Result")

_RETRIES = 5
# Decoding holds the home's database, for which others wait a minute.
_PATIENCE_SECONDS = 45
_SECONDS_AFTER_A_FAILURE = 60
# More than the workers can take at once, so that an autoscaler sees the demand.
_TASKS_PER_CORE = 4
_NONCE_BYTES = 12


def check_address(address: str) -> tuple[str, int] | None:
    """Gives its host and port, unless Ray is to find the cluster."""
    require("ray", "ray")
    if address == "auto":
        return None
    with suppress(ValueError):
        url = urlsplit(address if "://" in address else f"ray://{address}")
        if url.scheme == "ray" and url.hostname and url.port:
            return url.hostname, url.port
    raise OnceseenError(
        "--workers is a Ray cluster's address, such as ray://head:10001. For the cores of this "
        "machine, use the setting threads."
    )


@cache
def cluster_at(address: str) -> "Cluster":
    return Cluster(address)


class Cluster:
    def __init__(self, address: str) -> None:
        self._address, self._connecting = address, threading.Lock()
        self._task: Any = None
        self._files: dict[str, Any] = {}
        self._failed_at = -math.inf

    def map(
        self,
        there: Callable[..., Result],
        here: Callable[[Iterable[Item]], Iterator[Result]],
        items: Iterable[Item],
        file: tuple[str, Callable[[], bytes]] | None = None,
    ) -> Iterator[Result]:
        """In order. With a `file`, which goes to each machine once, `there` is also given a
        function that reads it."""
        rest, pending = iter(items), deque[Item]()
        if time.monotonic() > self._failed_at + _SECONDS_AFTER_A_FAILURE:
            try:
                yield from self._map(there, rest, pending, file)
            except _ClusterError as error:
                self._task, self._failed_at = None, time.monotonic()
                log.warning("Working on this machine, since %s failed: %s", self._address, error)
        yield from here(chain(pending, rest))

    def _map(
        self,
        there: Callable[..., Result],
        items: Iterator[Item],
        pending: deque[Item],
        file: tuple[str, Callable[[], bytes]] | None,
    ) -> Iterator[Result]:
        """What it has taken and not finished is left in `pending`."""
        import ray

        key, jobs = AESGCM.generate_key(256), deque[Any]()
        with _blaming_the_cluster():
            task, window = (
                self._connected(),
                max(ray.cluster_resources().get("CPU", 0), 2) * _TASKS_PER_CORE,
            )
            if file and file[0] not in self._files:
                self._files[file[0]] = ray.put(file[1]())
        # Inside a list, Ray fetches it only for a worker that asks.
        files = [self._files[file[0]]] if file else []

        def oldest() -> Result:
            with _blaming_the_cluster():
                result: Result = _opened(key, ray.get(jobs.popleft(), timeout=_PATIENCE_SECONDS))
            pending.popleft()
            return result

        for item in items:
            pending.append(item)
            with _blaming_the_cluster():
                jobs.append(task.remote(_own_release(), key, _sealed(key, (there, item)), files))
            if len(jobs) >= window:
                yield oldest()
        while jobs:
            yield oldest()

    def _connected(self) -> Any:
        import ray

        with self._connecting:
            if not self._task:
                # Ray would keep trying for minutes.
                if place := check_address(self._address):
                    socket.create_connection(place, timeout=5).close()
                ray.shutdown()
                ray.init(self._address, log_to_driver=False, logging_level=logging.CRITICAL)
                self._task, self._files = ray.remote(max_retries=_RETRIES)(_work), {}
                log.info("Decoding and embedding on the Ray cluster at %s", self._address)
            return self._task


class _ClusterError(Exception):
    pass


@contextmanager
def _blaming_the_cluster() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Ray, gRPC and the sockets share no other base class.
        reason = str(getattr(error, "cause", None) or error).strip().partition("\n")[0]
        raise _ClusterError(reason[:300] or type(error).__name__) from None


def _work(release: str, key: bytes, sealed: bytes, files: list[Any]) -> bytes:
    import ray

    if release != (own := _own_release()):
        raise OnceseenError(f"a worker has Onceseen {own}, and this machine has {release}")
    there, item = _opened(key, sealed)
    return _sealed(key, there(item, *(partial(ray.get, each) for each in files)))


@cache
def _own_release() -> str:
    return version("onceseen")


def _sealed(key: bytes, value: object) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, pickle.dumps(value), None)


def _opened(key: bytes, sealed: bytes) -> Any:
    return pickle.loads(AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None))
