"""A model store behind any static file server."""

from collections.abc import Iterator
from email.utils import parsedate_to_datetime

import httpx

from onceseen_protocol.errors import OnceseenError, StoreUnavailableError
from onceseen_protocol.models import remote
from onceseen_protocol.models.store import POINTER
from onceseen_protocol.settings import Settings


class HttpStore:
    def __init__(self, url: str, settings: Settings) -> None:
        token = settings.models_token
        try:
            self._client = httpx.Client(
                base_url=url,
                timeout=remote.PATIENCE_SECONDS,
                limits=httpx.Limits(keepalive_expiry=60),
                follow_redirects=True,
                headers={"Authorization": f"Bearer {token.get_secret_value()}"} if token else {},
                verify=remote.trust(settings),
            )
        except httpx.InvalidURL:
            # The error would quote the address, and any password in it.
            raise OnceseenError("The model store's address is not a valid URL.") from None
        shown = self._client.base_url.copy_with(userinfo=b"", query=None, fragment=None)
        self.location = str(shown).rstrip("/")
        self._pointer = remote.LastPointer()

    def chunks(self, name: str) -> Iterator[bytes]:
        tag, unchanged = self._pointer.recall()
        headers = {}
        if name == POINTER:
            # Every other file is immutable, so only the pointer must bypass caches.
            headers = {"Cache-Control": "no-cache"} | ({"If-None-Match": tag} if tag else {})
        try:
            with self._client.stream("GET", name, headers=headers) as response:
                if response.status_code == httpx.codes.NOT_MODIFIED and name == POINTER:
                    # Reading to the end keeps the connection.
                    yield unchanged + response.read()
                    return
                self._check_status(response, name)
                chunks = remote.paced(response.iter_bytes(), f"{self.location}/{name}")
                if name == POINTER:
                    chunks = self._pointer.remembering(chunks, _settled_tag(response.headers))
                yield from chunks
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            advice = ". Set models_ca_file to its certificate or authority" if untrusted else ""
            raise StoreUnavailableError(
                f"Cannot reach the model store at {self.location} ({error}){advice}"
            ) from error

    def _check_status(self, response: httpx.Response, name: str) -> None:
        if response.status_code == httpx.codes.NOT_FOUND:
            raise FileNotFoundError(name)
        if not response.is_success:
            status = f"{response.status_code} {response.reason_phrase}"
            refused = response.status_code == httpx.codes.UNAUTHORIZED
            advice = ". Set models_token to the trainer's token" if refused else ""
            raise StoreUnavailableError(f"{self.location}/{name} answered {status}{advice}")


def _settled_tag(headers: httpx.Headers) -> str | None:
    """A file that changed this second may change again under the same tag."""
    try:
        now, changed = (parsedate_to_datetime(headers[key]) for key in ("Date", "Last-Modified"))
        return headers["ETag"] if (now - changed).total_seconds() >= 2 else None
    except (KeyError, ValueError, TypeError):
        return None
