"""Who may use the API. The console's files are open to all, and hold nothing."""

import ipaddress
from contextlib import suppress

from fastapi import Request

from onceseen_protocol.access import ANYONE, Access, no_token
from onceseen_protocol.bodies import Refusal
from onceseen_protocol.tokens import Grant
from onceseen_trainer.pipeline.settings import TrainerSettings

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:;"
    " frame-ancestors 'none'; form-action 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    # No photo stays in a browser's cache.
    "Cache-Control": "no-store",
}


def identify(request: Request, access: Access, settings: TrainerSettings) -> Grant:
    name = "console_token" if settings.console_token else "token"
    if (shared := settings.console_token or settings.token) or access.has_tokens():
        if grant := access.identify(request, shared, name):
            return grant
        raise no_token()
    # A browser says which page asks, and any page can make it ask this machine.
    if (origin := request.headers.get("origin")) and origin.partition("://")[
        2
    ] != request.url.netloc:
        raise Refusal("Another site's page may not ask this.", 403)
    # Another site can point its own name at this machine, and a proxy makes everyone look local.
    if not (
        _is_this_machine(request.client.host if request.client else None)
        and _is_this_machine(request.url.hostname)
        and not {"forwarded", "x-forwarded-for"} & set(request.headers)
    ):
        raise Refusal(
            "Without a token, the console and the API work only on the trainer's own machine, at "
            "127.0.0.1. To use them from here, run 'onceseen tokens create' there.",
            403,
        )
    return ANYONE


def _is_this_machine(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False
