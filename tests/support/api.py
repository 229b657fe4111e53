"""A running trainer, and a client for its API."""

from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.processes import server


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


@contextmanager
def api(*arguments, model="onceseen", bearing=None, **settings):
    """Its `trainer` is the server."""
    with server("train", *arguments, log=Path("trainer.log"), **settings) as trainer:
        url, headers = f"{trainer.url}/v1/models/{model}/", bearer(bearing)
        with httpx.Client(base_url=url, headers=headers, timeout=90) as client:
            client.trainer = trainer
            yield client


def teach_through(client, name, photos, **query):
    """Gives what became of the lesson."""
    for photo in photos:
        client.post("examples", params={"lesson": name, **query}, content=photo).raise_for_status()
    return client.post("lessons?wait=60", json={"name": name}).json()
