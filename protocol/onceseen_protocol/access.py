"""Who sent a request, and whether they may ask it."""

import hmac

from pydantic import SecretStr
from starlette.requests import HTTPConnection

from onceseen_protocol.bodies import Refusal
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.progress import log
from onceseen_protocol.settings import Settings
from onceseen_protocol.tokens import Grant, Scope, Tokens

ANYONE = Grant(name="anonymous", scope="manage")


class Access:
    def __init__(self, settings: Settings) -> None:
        self._tokens, self._is_named = Tokens(settings.tokens_path), bool(settings.tokens_file)
        self._problem = ""

    def has_tokens(self) -> bool:
        return self._is_named or self._tokens.exist()

    def identify(
        self, request: HTTPConnection, shared: SecretStr | None, name: str
    ) -> Grant | None:
        """`shared` is the token from the setting of that name, which allows everything."""
        scheme, _, given = (
            request.headers.get("authorization", "").encode("latin-1").partition(b" ")
        )
        if scheme.lower() != b"bearer":
            return None
        if shared and hmac.compare_digest(given, shared.get_secret_value().encode()):
            return Grant(name=name, scope="manage")
        try:
            return self._tokens.find(given)
        except (OnceseenError, OSError) as error:
            if self._problem != (problem := str(error)):
                log.error("No named token works: %s", problem)
            self._problem = problem
            raise Refusal("this server cannot read its tokens, and its log says why", 503) from None


def no_token() -> Refusal:
    return Refusal("send this server's token in the header 'Authorization: Bearer TOKEN'", 401)


def authorize(request: HTTPConnection, scope: Scope, *models: str) -> Grant:
    """Of a request whose sender is known."""
    grant: Grant = request.state.grant
    if not grant.allows(scope):
        raise Refusal(f"this needs the scope {scope}, and '{grant.name}' has {grant.scope}", 403)
    if not all(map(grant.covers, models)):
        raise Refusal(f"'{grant.name}' is only for the models {', '.join(grant.models)}", 403)
    return grant
