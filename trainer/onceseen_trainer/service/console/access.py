"""Who may use the console. Its files are open to all, and hold nothing."""

import ipaddress
from contextlib import suppress

from fastapi import Request

from onceseen_protocol.bodies import Refusal
from onceseen_protocol.server import bears
from onceseen_trainer.pipeline.settings import TrainerSettings

# A browser lets another site's page add a header only with our leave, and we never give it.
OWN_PAGE = "X-Onceseen-Console"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:;"
    " frame-ancestors 'none'; form-action 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    # No photo stays in a browser's cache.
    "Cache-Control": "no-store",
}


def check_access(request: Request, settings: TrainerSettings) -> None:
    if OWN_PAGE not in request.headers:
        raise Refusal(f"Only the console's own page may ask this. It sends {OWN_PAGE}.", 403)
    if token := settings.console_token or settings.token:
        if not bears(request.scope, token):
            raise Refusal("That is not this trainer's token.", 401)
    # Another site can point its own name at this machine, and a proxy makes everyone look local.
    elif not (
        _is_this_machine(request.client.host if request.client else None)
        and _is_this_machine(request.url.hostname)
        and not {"forwarded", "x-forwarded-for"} & set(request.headers)
    ):
        raise Refusal(
            "Without a token, the console works only on the trainer's own machine, at 127.0.0.1. "
            "To use it from here, give the trainer the setting console_token.",
            403,
        )


def _is_this_machine(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False
