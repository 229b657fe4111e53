"""Running an edge node."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from onceseen_edge.http.app import edge_app
from onceseen_edge.node import Node
from onceseen_edge.served import Served, served_by
from onceseen_protocol.images.memory import keep_little_freed_memory
from onceseen_protocol.progress import log, working_for
from onceseen_protocol.server import serving
from onceseen_protocol.settings import Settings

DEFAULT_PORT = 8000


def serve(settings: Settings) -> None:
    """Runs until it is interrupted."""
    with running_node(served_by(settings), settings, listens=True):
        # On Windows, Ctrl-C ends a sleep and not a wait for an event.
        while True:
            time.sleep(3600)


@contextmanager
def running_node(served: Sequence[Served], settings: Settings, listens: bool) -> Iterator[Node]:
    keep_little_freed_memory()
    node = Node(served, settings)
    with ExitStack() as stack:
        stack.enter_context(node.pool)
        if listens:
            url = stack.enter_context(serving(edge_app(node, settings), settings, DEFAULT_PORT))
            log.info("Answering POST %s/predict", url)
        # After the port is bound, since they may make a folder.
        for sender in (node.capture, node.feedback):
            if sender:
                stack.enter_context(sender.running())
        for each in served:
            with working_for(each.given_name or ""):
                stack.enter_context(each.poller.running())
        yield node
