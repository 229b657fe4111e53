"""A model store behind any static file server."""

from collections.abc import Iterator
from email.utils import parsedate_to_datetime

import httpx

from onceseen_protocol.errors import StoreUnavailableError
from onceseen_protocol.http_client import HttpClient
from onceseen_protocol.models import remote
from onceseen_protocol.models.store import POINTERS
from onceseen_protocol.settings import Settings


class HttpStore:
    def __init__(self, url: str, settings: Settings) -> None:
        token, seconds = settings.models_token, remote.PATIENCE_SECONDS
        self._client = HttpClient(url, "model store", token, settings, seconds)
        self.location = self._client.location
        self._pointers = {name: remote.LastPointer() for name in POINTERS}

    def chunks(self, name: str) -> Iterator[bytes]:
        headers = {}
        if last := self._pointers.get(name):
            tag, unchanged = last.recall()
            # Every other file is immutable, so only a pointer must bypass caches.
            headers = {"Cache-Control": "no-cache"} | ({"If-None-Match": tag} if tag else {})
        try:
            with self._client.stream("GET", name, headers=headers) as response:
                if response.status_code == httpx.codes.NOT_MODIFIED and last:
                    # Reading to the end keeps the connection.
                    yield unchanged + response.read()
                    return
                self._check_status(response, name)
                chunks = remote.paced(response.iter_bytes(), f"{self.location}/{name}")
                if last:
                    chunks = last.remembering(chunks, _settled_tag(response.headers))
                yield from chunks
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise StoreUnavailableError(self._client.why_unreachable(error)) from error

    def _check_status(self, response: httpx.Response, name: str) -> None:
        if response.status_code == httpx.codes.NOT_FOUND:
            raise FileNotFoundError(name)
        if not response.is_success:
            status = f"{response.status_code} {response.reason_phrase}"
            ending = self._client.blaming_a_proxy(response.url, status.startswith("407"))
            if response.status_code == httpx.codes.UNAUTHORIZED:
                ending = ". Set models_token to the trainer's token"
            raise StoreUnavailableError(f"{self.location}/{name} answered {status}{ending}")


def _settled_tag(headers: httpx.Headers) -> str | None:
    """A file that changed this second may change again under the same tag."""
    try:
        now, changed = (parsedate_to_datetime(headers[key]) for key in ("Date", "Last-Modified"))
        return headers["ETag"] if (now - changed).total_seconds() >= 2 else None
    except (KeyError, ValueError, TypeError):
        return None
