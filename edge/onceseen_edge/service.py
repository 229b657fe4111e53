"""Running an edge node."""

import threading
from concurrent.futures import ThreadPoolExecutor

from onceseen_edge.app import edge_app
from onceseen_edge.follower import Follower
from onceseen_edge.poller import Poller
from onceseen_protocol.progress import log
from onceseen_protocol.server import serving
from onceseen_protocol.settings import Settings

DEFAULT_PORT = 8000
# One image decodes while another runs. More at once would only cost memory.
_IMAGES_AT_ONCE = 2


def serve(settings: Settings) -> None:
    """Runs until it is interrupted."""
    poller = Poller(Follower(settings), settings.poll_seconds)
    with (
        ThreadPoolExecutor(_IMAGES_AT_ONCE) as workers,
        serving(edge_app(poller, workers, settings), settings, DEFAULT_PORT) as url,
    ):
        log.info("Answering POST %s/predict", url)
        with poller.running():
            threading.Event().wait()
