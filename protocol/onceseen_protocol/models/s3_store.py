"""A model store in an S3 bucket, on AWS or any server that speaks its API."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import httpx
import obstore.store
from obstore.exceptions import BaseError, NotModifiedError

from onceseen_protocol.errors import OnceseenError, StoreUnavailableError
from onceseen_protocol.http_client import trust
from onceseen_protocol.models import remote
from onceseen_protocol.models.store import POINTERS, Entry
from onceseen_protocol.proxies import Proxy, exemptions, is_loopback, proxy_for
from onceseen_protocol.settings import Settings, checked_endpoint, checked_region, checked_word

_ADDRESS = re.compile(r"s3://([a-z0-9][\w.-]+)((?:/[\w!()=+@ -][\w.!()=+@ -]*)*)/?", re.I | re.A)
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
        self._pointers = {name: remote.LastPointer() for name in POINTERS}
        self.endpoint = settings.s3_endpoint or _variable(
            checked_endpoint, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"
        )
        self.region = settings.s3_region or _variable(
            checked_region, "AWS_REGION", "AWS_DEFAULT_REGION"
        )
        place = {"aws_endpoint_url_s3": self.endpoint, "region": self.region}
        config: dict[str, Any] = {
            name: value for name, value in place.items() if value
        } | _credentials(settings)
        self._server = self.endpoint or "AWS"
        patience = timedelta(seconds=remote.PATIENCE_SECONDS)
        options: Any = {"allow_http": True, "connect_timeout": patience, "timeout": "1h"}
        self._url = _server_url(self.endpoint, self.region)
        self._proxy = proxy_for(self._url)
        options |= _proxy_options(self._proxy, self._url.host, settings.s3_instance_role)
        if settings.models_ca_file and trust(settings):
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
        last = self._pointers.get(name)
        tag, unchanged = last.recall() if last else (None, b"")
        options: Any = {"if_none_match": tag} if tag else {}
        with self._explaining():
            try:
                found = self._reader.get(name, options=options)
            except NotModifiedError:
                yield unchanged
                return
            tag = found.meta["e_tag"]
            chunks = remote.paced(map(bytes, found.stream(1)), f"{self.location}/{name}")
            yield from last.remembering(chunks, tag) if last else chunks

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
            cause = self._cause(str(error))
            raise StoreUnavailableError(f"Cannot use {self.location}: {cause}") from None

    def _cause(self, error: str) -> str:
        for sign, advice in _ADVICE.items():
            if sign in error:
                return advice
        code, status = re.search(r"<Code>(\w+)<", error), re.search(r"code: (\d+ [\w ]+)", error)
        found = code or status
        outcome = f"{self._server} " + (f"answered {found[1]}" if found else "does not answer")
        # Only S3 itself gives a code.
        if self._proxy and not code:
            wants_password = "code: 407" in error or "ProxyAuthRequired" in error
            advice = self._proxy.advice(self._url.host, wants_password)
            return f"{outcome} through {self._proxy}. {advice}"
        return f"{outcome}. Check {'the s3_* settings' if found else 's3_endpoint and the network'}"


def _server_url(endpoint: str | None, region: str | None) -> httpx.URL:
    try:
        return httpx.URL(endpoint or f"https://s3.{region or 'us-east-1'}.amazonaws.com")
    except httpx.InvalidURL:
        raise OnceseenError(f"Bad value for s3_endpoint: {endpoint} is no address.") from None


def _proxy_options(proxy: Proxy | None, host: str, has_role: bool) -> dict[str, str]:
    if proxy and proxy.url.scheme.startswith("socks"):
        raise OnceseenError(
            f"An S3 store needs an HTTP proxy, and cannot use {proxy}. {proxy.advice(host, False)}."
        )
    if proxy:
        # A role's credentials come from loopback or from a link-local address.
        direct = ["localhost", "127.0.0.0/8", "169.254.0.0/16", *exemptions()]
        return {"proxy_url": str(proxy.url), "proxy_excludes": ",".join(direct)}
    if has_role and not is_loopback(host):
        # The service that grants a role may need the proxy, though the bucket does not.
        return {}
    # obstore reads the variables itself unless it is given a proxy, so it gets one for no host.
    return {"proxy_url": "http://127.0.0.1:0", "proxy_excludes": "*,0.0.0.0/0,::/0"}


def _variable(check: Callable[[str], str], *names: str) -> str | None:
    for name in names:
        if text := os.environ.get(name, "").strip():
            try:
                return check(text)
            except ValueError as error:
                raise OnceseenError(f"Bad value for {name}: {error}.") from None
    return None


def _credentials(settings: Settings) -> dict[str, Any]:
    """All from the settings or all from the variables, which obstore would mix."""
    keys = [k.get_secret_value() for k in (settings.s3_access_key, settings.s3_secret_key) if k]
    token = None
    if not keys:
        names = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
        keys = [key for name in names if (key := _variable(checked_word, name))]
        token = _variable(checked_word, "AWS_SESSION_TOKEN")
    if not keys:
        # With no key, obstore would ask the cloud's metadata address for one.
        return {"skip_signature": not settings.s3_instance_role}
    if len(keys) == 1:
        raise OnceseenError("Set both s3_access_key and s3_secret_key, or neither.")
    given = {"access_key_id": keys[0], "secret_access_key": keys[1], "token": token}
    return {"skip_signature": False, "credential_provider": lambda: given | {"expires_at": None}}
