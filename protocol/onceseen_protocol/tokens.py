"""Named tokens, in a file that holds only their hashes."""

import hashlib
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from onceseen_protocol.errors import DamagedFileError, OnceseenError, first_problem
from onceseen_protocol.files import make_folder, write_atomically
from onceseen_protocol.settings import ModelName

SCHEMA_VERSION = 1
# Each allows all that those before it do.
Scope = Literal["predict", "read", "teach", "manage"]


class Grant(BaseModel):
    """What a token allows."""

    name: str = Field(pattern=r"^\w[\w.@-]{0,62}$", examples=["till-3"])
    scope: Scope
    # With none, it is good for every model.
    models: tuple[ModelName, ...] = ()

    def covers(self, model: str) -> bool:
        return not self.models or model in self.models

    def allows(self, scope: Scope) -> bool:
        return get_args(Scope).index(self.scope) >= get_args(Scope).index(scope)


class Token(Grant):
    created_at: datetime


class _Stored(Token):
    sha256: str


class _File(BaseModel):
    schema_version: int = SCHEMA_VERSION
    tokens: list[_Stored] = Field(default_factory=list)


def grant_of(name: str, scope: str, models: Sequence[str]) -> Grant:
    try:
        return Grant.model_validate({"name": name, "scope": scope.lower(), "models": models})
    except ValidationError as error:
        is_name = error.errors()[0]["loc"] == ("name",)
        problem = "its name is one word, such as till-3" if is_name else first_problem(error)
        raise OnceseenError(f"That cannot be a token: {problem}.") from None


class Tokens:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._read: tuple[object, dict[str, _Stored]] = None, {}

    def exist(self) -> bool:
        """It stays true once the last is revoked, which must not open a server."""
        # Unlike Path.exists, this takes a folder that is closed to this user for an empty one.
        return os.path.exists(self.path)  # noqa: PTH110

    def all(self) -> list[Token]:
        return [Token(**dict(each)) for each in self._by_hash().values()]

    def find(self, secret: bytes) -> Grant | None:
        """A secret is random and long, so a fast hash hides it as well as a slow one would."""
        return self._by_hash().get(hashlib.sha256(secret).hexdigest())

    def create(self, grant: Grant) -> str:
        secret = f"onceseen_{secrets.token_hex(24)}"
        with self._changing() as tokens:
            if grant.name in tokens:
                raise OnceseenError(f"There is a token '{grant.name}'. Revoke it, or rename this.")
            digest, now = hashlib.sha256(secret.encode()).hexdigest(), datetime.now(timezone.utc)
            tokens[grant.name] = _Stored(**dict(grant), created_at=now, sha256=digest)
        return secret

    def revoke(self, name: str) -> None:
        missing = OnceseenError(f"There is no token '{name}'. See 'onceseen tokens list'.")
        if not self.exist():
            raise missing
        with self._changing() as tokens:
            if not tokens.pop(name, None):
                raise missing

    @contextmanager
    def _changing(self) -> Iterator[dict[str, _Stored]]:
        make_folder(self.path.parent)
        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            self._read = None, {}
            yield (tokens := {each.name: each for each in self._by_hash().values()})
            text = _File(tokens=list(tokens.values())).model_dump_json(indent=1)
            write_atomically(self.path, [text.encode()])

    def _by_hash(self) -> dict[str, _Stored]:
        """Read again whenever the file changes, so a revoked token stops at once."""
        if not self.exist():
            return {}
        found = self.path.stat()
        if (stamp := (found.st_ino, found.st_mtime_ns, found.st_size)) != self._read[0]:
            self._read = stamp, {each.sha256: each for each in self._parsed().tokens}
        return self._read[1]

    def _parsed(self) -> _File:
        try:
            file = _File.model_validate_json(self.path.read_text("utf-8-sig"))
        except ValueError:
            raise DamagedFileError(
                f"{self.path} is damaged. Restore it, or delete it and create the tokens again."
            ) from None
        if file.schema_version > SCHEMA_VERSION:
            raise OnceseenError(f"{self.path} has a newer format. Upgrade Onceseen.")
        return file
