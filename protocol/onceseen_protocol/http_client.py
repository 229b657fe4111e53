"""An HTTP client with a token, the proxies and the certificates that the settings name."""

import ssl

import httpx
from pydantic import SecretStr

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.proxies import Proxy, proxy_for
from onceseen_protocol.settings import Settings


class _Routes(httpx.BaseTransport):
    """Chooses a proxy for each server, since a store may redirect to another."""

    def __init__(self, trust: ssl.SSLContext | bool) -> None:
        self._trust = trust
        self._known: dict[tuple[str, bytes], tuple[Proxy | None, httpx.HTTPTransport]] = {}

    def to(self, url: httpx.URL) -> tuple[Proxy | None, httpx.HTTPTransport]:
        if (server := (url.scheme, url.netloc)) not in self._known:
            proxy, limits = proxy_for(url), httpx.Limits(keepalive_expiry=60)
            try:
                via = proxy.url if proxy else None
                transport = httpx.HTTPTransport(self._trust, limits=limits, proxy=via)
            except ImportError:
                raise OnceseenError(f"To use {proxy}: pip install 'httpx[socks]'") from None
            self._known[server] = proxy, transport
        return self._known[server]

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        return self.to(request.url)[1].handle_request(request)


class HttpClient(httpx.Client):
    """`what` names the server in errors."""

    def __init__(
        self, url: str, what: str, token: SecretStr | None, settings: Settings, seconds: float
    ) -> None:
        self._routes = _Routes(trust(settings))
        try:
            super().__init__(
                base_url=url,
                timeout=seconds,
                follow_redirects=True,
                headers={"Authorization": f"Bearer {token.get_secret_value()}"} if token else {},
                transport=self._routes,
            )
        except httpx.InvalidURL:
            # The error would quote the address, and any password in it.
            raise OnceseenError(f"The {what}'s address is not a valid URL.") from None
        # A bad proxy is reported at the start.
        self._routes.to(self.base_url)
        shown = self.base_url.copy_with(userinfo=b"", query=None, fragment=None)
        self.location, self._what = str(shown).rstrip("/"), what

    def why_unreachable(self, error: httpx.HTTPError | httpx.InvalidURL) -> str:
        url = error.request.url if isinstance(error, httpx.HTTPError) else self.base_url
        ending = self.blaming_a_proxy(url, str(error).startswith("407"))
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            ending = ". Set models_ca_file to its certificate or authority"
        return f"Cannot reach the {self._what} at {self.location} ({error}){ending}"

    def blaming_a_proxy(self, url: httpx.URL, wants_password: bool) -> str:
        proxy, _ = self._routes.to(url)
        return f" through {proxy}. {proxy.advice(url.host, wants_password)}" if proxy else ""


def trust(settings: Settings) -> ssl.SSLContext | bool:
    path = settings.models_ca_file
    try:
        return ssl.create_default_context(cafile=path) if path else True
    except ssl.SSLError as error:
        raise OnceseenError(f"models_ca_file must be a PEM certificate: {path} is not.") from error
