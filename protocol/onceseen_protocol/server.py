"""Running an HTTP app beside the work that a process does."""

import asyncio
import ipaddress
import re
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from onceseen_protocol.access import ANYONE, Access, authorize, no_token
from onceseen_protocol.bodies import Refusal
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.progress import log
from onceseen_protocol.settings import Settings
from onceseen_protocol.tokens import Grant

# Supervisors' probes carry no token, and nor does a browser that opens the documentation.
_OPEN_PATHS = r"/v2/health/(live|ready)|/openapi\.json|/docs(/assets/[\w.-]+)?"
_MAX_CONNECTIONS = 512
# Longer than a node's polling period, since a new TLS connection costs several polls.
_IDLE_SECONDS = 75


def add_common_routes(
    app: FastAPI, registry: CollectorRegistry, models: Callable[[], Iterable[str]]
) -> None:
    @app.get("/metrics", summary="Get the Prometheus metrics", response_class=PlainTextResponse)
    def metrics(request: Request) -> Response:
        authorize(request, "read", *models())
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/v2/health/live", summary="Check that the server is running")
    async def live() -> JSONResponse:
        return JSONResponse({"live": True})


@contextmanager
def serving(
    app: FastAPI, settings: Settings, default_port: int, self_guarding: str = ""
) -> Iterator[str]:
    """Serves from a background thread, and yields the URL. Port 0 picks a free one.
    `self_guarding` is a pattern of paths that the app checks the token for."""
    host = settings.host
    is_open = re.compile("|".join(filter(None, [_OPEN_PATHS, self_guarding])))
    config = _config(_guarded(app, settings, is_open), settings)
    port = default_port if settings.port is None else settings.port
    with closing(_bound(host, port)) as listener:
        _check_exposure(listener, settings)
        port = listener.getsockname()[1]
        listener.listen(1024)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            scheme = "https" if config.is_ssl else "http"
            yield f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"
        finally:
            server.should_exit = True
            thread.join()


def _bound(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    # For a quick restart. Windows needs no help, and would let two servers have one port.
    if sys.platform != "win32":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    # Connections inherit this. Without it, each kept-alive request stalls for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise OnceseenError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from error
    return listener


def check_listening(settings: Settings) -> None:
    """Raises what a server would as it starts, and leaves its port alone."""
    _config(FastAPI(), settings)
    with closing(_bound(settings.host, 0)) as unused:
        _check_exposure(unused, settings)


def _check_exposure(listener: socket.socket, settings: Settings) -> None:
    if ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        return
    has_tokens = settings.token or Access(settings).has_tokens()
    if not (has_tokens or settings.allow_anonymous):
        raise OnceseenError(
            f"Other machines can reach {settings.host}. Set ONCESEEN_TOKEN to a secret that "
            "clients must send, or give --allow-anonymous."
        )
    if has_tokens and not settings.tls_cert_file:
        log.warning("Without tls_cert_file, the token crosses the network unencrypted.")


class _Impatient(H11Protocol):
    """uvicorn would wait for ever for headers that drip in, or never come."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._look(idle_since=self)

    def _look(self, idle_since: object) -> None:
        is_idle = self.cycle is None or self.cycle.response_complete
        if is_idle and idle_since is self.cycle:
            self.transport.close()
        else:
            last = self.cycle if is_idle else self
            self._timer = self.loop.call_later(_IDLE_SECONDS, self._look, last)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)


def _config(app: ASGIApp, settings: Settings) -> uvicorn.Config:
    if settings.tls_key_file and not settings.tls_cert_file:
        raise OnceseenError("tls_key_file is set, so set tls_cert_file too.")
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=_Impatient,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=5,
        timeout_keep_alive=_IDLE_SECONDS,
        limit_concurrency=_MAX_CONNECTIONS,
        ssl_certfile=settings.tls_cert_file,
        ssl_keyfile=settings.tls_key_file,
        # With none, OpenSSL would wait at a prompt.
        ssl_keyfile_password=" ",
    )
    try:
        config.load()
    except ssl.SSLError as error:
        raise OnceseenError(
            "tls_cert_file and tls_key_file must be a PEM certificate and its unencrypted key."
        ) from error
    return config


def _guarded(app: ASGIApp, settings: Settings, is_open: re.Pattern[str]) -> ASGIApp:
    """It only finds out who asks. Each route checks the scope that it needs."""
    access = Access(settings)

    def grant_of(request: HTTPConnection) -> Grant:
        if not (settings.token or (access.has_tokens() and not settings.allow_anonymous)):
            return ANYONE
        if grant := access.identify(request, settings.token, "token"):
            return grant
        raise no_token()

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and not is_open.fullmatch(scope["path"]):
            request = HTTPConnection(scope)
            try:
                request.state.grant = grant_of(request)
            except Refusal as refusal:
                return await refusal.response(scope, receive, send)
        return await app(scope, receive, send)

    return guard
