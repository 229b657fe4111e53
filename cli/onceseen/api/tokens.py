"""Named tokens, for a trainer's API and for edge nodes."""

from collections.abc import Iterable
from typing import Any

from onceseen.api.arguments import Location, settings_from
from onceseen.api.operating import operations_for
from onceseen_protocol.tokens import Token, grant_of


def tokens(home: Location | None = None, **given: Any) -> list[Token]:
    """Each has a `name`, a `scope`, its `models` and `created_at`."""
    settings = settings_from(home=home, **given)
    return operations_for(settings).tokens(settings)


def create_token(
    name: str,
    scope: str,
    home: Location | None = None,
    *,
    only: str | Iterable[str] = (),
    **given: Any,
) -> str:
    """Gives the token, which is not kept. `only` limits it to some models."""
    settings = settings_from(home=home, **given)
    grant = grant_of(name, scope, [only] if isinstance(only, str) else list(only))
    return operations_for(settings).create_token(settings, grant)


def revoke_token(name: str, home: Location | None = None, **given: Any) -> None:
    """A running server refuses it from its next request."""
    settings = settings_from(home=home, **given)
    operations_for(settings).revoke_token(settings, name)
