"""A client that takes little of the cores that it shares with the server."""

import base64
import http.client
import json
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import median

_TURNS = 5


class Client:
    def __init__(self, url: str, as_inference: bool = False) -> None:
        self._address, self._as_inference = url.removeprefix("http://"), as_inference
        self._own = threading.local()

    def label(self, photo: bytes) -> str:
        if not self._as_inference:
            return self._post("/predict", photo)["label"]
        image = {"name": "image", "datatype": "BYTES", "shape": [1]}
        body = json.dumps({"inputs": [image | {"data": [base64.b64encode(photo).decode()]}]})
        return self._post("/v2/models/onceseen/infer", body.encode())["outputs"][0]["data"][0]

    def _post(self, path: str, body: bytes) -> dict:
        if not hasattr(self._own, "connection"):
            self._own.connection = http.client.HTTPConnection(self._address)
        kind = "application/json" if self._as_inference else "image/jpeg"
        self._own.connection.request("POST", path, body, {"Content-Type": kind})
        answer = self._own.connection.getresponse()
        assert answer.status == 200, answer.read()
        return json.load(answer)

    def rate(self, photos: Sequence[bytes], clients: int) -> float:
        with ThreadPoolExecutor(clients) as pool:
            return len(photos) / seconds_for(lambda: list(pool.map(self.label, photos)))

    def latency(self, photos: Sequence[bytes]) -> float:
        return median(seconds_for(self.label, photo) for photo in photos)


def seconds_for(function: Callable, *arguments: object) -> float:
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def in_turns(*measures: Callable[[], float], turns: int = _TURNS) -> list[float]:
    """The median of each. Taking turns spreads a shared machine's moods over all of them."""
    found = [[] for _ in measures]
    for _ in range(turns):
        for figures, measure in zip(found, measures, strict=True):
            # The last one's threads may still be spinning.
            time.sleep(0.3)
            figures.append(measure())
    return list(map(median, found))
