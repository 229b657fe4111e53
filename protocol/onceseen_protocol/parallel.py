"""Spreading per-image work over the cores, and working beside the main thread."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Like Executor.map, but reads only a few items ahead, so memory does not follow the input."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def in_background(work: Callable[[threading.Event], None], patience: float) -> Iterator[None]:
    """The event tells the work to end, and `patience` is how many seconds that is waited for."""
    stop = threading.Event()
    thread = threading.Thread(target=copy_context().run, args=[work, stop], daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(patience)
