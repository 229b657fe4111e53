"""A model store in an S3 bucket, on AWS or any server that speaks its API."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import obstore.store
from obstore.exceptions import BaseError, NotModifiedError
from pydantic import SecretStr

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.models import remote
from onceseen_protocol.models.store import POINTER, Entry
from onceseen_protocol.settings import Settings

_ADDRESS = re.compile(r"s3://([a-z0-9][\w.-]+)((?:/[\w!()=+@ -][\w.!()=+@ -]*)*)/?", re.I | re.A)
_KEY = r"[!-~]+", "ASCII, without spaces"
# By setting: obstore's name, the usual variables, and the form without which obstore panics.
_OPTIONS = {
    "s3_endpoint": (
        "endpoint",
        ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"],
        (
            r"https?://([\w.-]+|\[[0-9a-f:]+\])(:([1-5]?\d{1,4}|6[0-4]\d{3}))?(/[\w./-]*)?",
            "an address such as https://s3.example.com:9000",
        ),
    ),
    "s3_region": ("region", ["AWS_REGION", "AWS_DEFAULT_REGION"], (r"[\w-]+", "such as eu-west-1")),
    "s3_access_key": ("access_key_id", ["AWS_ACCESS_KEY_ID"], _KEY),
    "s3_secret_key": ("secret_access_key", ["AWS_SECRET_ACCESS_KEY"], _KEY),
}
_ADVICE = {
    "NoSuchBucket": "the bucket does not exist. Create it, or correct its name",
    "InvalidAccessKeyId": "the server does not know the access key. Check s3_access_key",
    "SignatureDoesNotMatch": "the secret key is wrong. Check s3_secret_key",
    "AccessDenied": "access is denied. Set s3_access_key and s3_secret_key to a key that may read "
    "the bucket and, for a trainer, list and write it",
    "RequestTimeTooSkewed": "this machine's clock is wrong. Set it",
    "AuthorizationHeaderMalformed": "the region is wrong. Set s3_region to the bucket's",
    "incorrectly configured region": "the region is wrong. Set s3_region to the bucket's",
    "UnknownIssuer": "its certificate is not trusted. Set models_ca_file to its authority",
}


class S3Store:
    def __init__(self, address: str, settings: Settings) -> None:
        if not (match := _ADDRESS.fullmatch(address.strip())):
            raise OnceseenError(
                "An S3 store is s3://bucket or s3://bucket/folder. The server and the keys go in "
                "the settings s3_endpoint, s3_access_key and s3_secret_key."
            )
        bucket, folder = match.groups()
        self.location = f"s3://{bucket}{folder}"
        self._pointer = remote.LastPointer()
        config = _config(settings)
        self._server = config.get("endpoint", "AWS")
        patience = timedelta(seconds=remote.PATIENCE_SECONDS)
        options: Any = {"allow_http": True, "connect_timeout": patience, "timeout": "1h"}
        if settings.models_ca_file:
            options["root_certificate"] = settings.models_ca_file.read_bytes()
        with self._explaining():
            # The wait for an answer includes the upload, so writing needs more patience.
            self._reader, self._writer = (
                obstore.store.S3Store(
                    bucket,
                    prefix=folder.strip("/") or None,
                    client_options=options | limit,
                    # Whoever calls tries again, and says why meanwhile.
                    retry_config={"max_retries": 1, "retry_timeout": patience},
                    **config,
                )
                for limit in ({"read_timeout": patience}, {})
            )

    def chunks(self, name: str) -> Iterator[bytes]:
        tag, unchanged = self._pointer.recall()
        options: Any = {"if_none_match": tag} if tag and name == POINTER else {}
        with self._explaining():
            try:
                found = self._reader.get(name, options=options)
            except NotModifiedError:
                yield unchanged
                return
            tag = found.meta["e_tag"]
            chunks = remote.paced(map(bytes, found.stream(1)), f"{self.location}/{name}")
            yield from self._pointer.remembering(chunks, tag) if name == POINTER else chunks

    def listing(self) -> dict[str, Entry]:
        with self._explaining():
            return {
                each["path"]: Entry(each["size"], each["last_modified"].timestamp())
                for folder in ("files", "versions")
                for each in self._reader.list(folder).collect()
            }

    def put(self, name: str, source: Path | bytes) -> None:
        # For a CDN in front of the bucket.
        caching = "max-age=31536000, immutable" if name.startswith("files/") else "no-cache"
        data = source if isinstance(source, bytes) else source.read_bytes()
        with self._explaining():
            # In one piece, since the parts of an upload that is cut off stay and are charged for.
            self._writer.put(name, data, attributes={"Cache-Control": caching}, use_multipart=False)

    def delete(self, names: Sequence[str]) -> None:
        with self._explaining():
            self._reader.delete(names)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            if isinstance(error, FileNotFoundError) and "NoSuchBucket" not in str(error):
                raise
            # The server's answer may quote the keys.
            raise OnceseenError(f"Cannot use {self.location}: {self._cause(str(error))}") from None

    def _cause(self, error: str) -> str:
        for sign, advice in _ADVICE.items():
            if sign in error:
                return advice
        if found := re.search(r"<Code>(\w+)<", error) or re.search(r"code: (\d+ [\w ]+)", error):
            return f"{self._server} answered {found[1]}. Check the s3_* settings"
        return f"{self._server} does not answer. Check s3_endpoint and the network"


def _config(settings: Settings) -> Any:
    config: dict[str, object] = {}
    for setting, (option, variables, (form, in_words)) in _OPTIONS.items():
        value = getattr(settings, setting)
        given = {setting: value.get_secret_value() if isinstance(value, SecretStr) else value}
        given |= {name: os.environ.get(name) for name in variables}
        if origin := next(filter(given.get, given), None):
            config[option] = text = str(given[origin]).strip()
            if not re.fullmatch(form, text, re.A):
                raise OnceseenError(f"Bad value for {origin}: it must be {in_words}.")
    if ("access_key_id" in config) != ("secret_access_key" in config):
        raise OnceseenError("Set both s3_access_key and s3_secret_key, or neither.")
    # With no key, obstore would ask the cloud's metadata address for one.
    config["skip_signature"] = not ("access_key_id" in config or settings.s3_instance_role)
    return config
