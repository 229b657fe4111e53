"""The settings of producers and nodes, by the part that reads them. A trainer adds its own."""

import os
import re
import socket
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
)

from onceseen_protocol.cores import usable_cores
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.images import Crop, PixelRange

MAX_COUNT = 10**9
# The name of a model that was given none.
ONLY_MODEL = "onceseen"
# A model's name is also a folder's, and part of an address.
MODEL_NAME = re.compile(r"[A-Za-z0-9][\w-]{0,62}", re.A)

Folder = Annotated[Path, AfterValidator(Path.expanduser)]
File = Annotated[FilePath, BeforeValidator(lambda path: Path(str(path)).expanduser())]
Seconds = Annotated[float, Field(gt=0, le=10**7)]
Count = Annotated[int, Field(ge=1, le=MAX_COUNT)]
Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]
WITH_COMMAS = BeforeValidator(lambda v: v.strip("[]() ").split(",") if isinstance(v, str) else v)
Region = Annotated[Crop, WITH_COMMAS]
Range = Annotated[PixelRange, WITH_COMMAS]
# The papers write PASS and IL2A, and people write JSON and CUDA.
LOWER_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_CAPITALS = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)


def _fit_for_a_header(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{16,1000}", token.get_secret_value()):
        raise ValueError(
            "a token is at least 16 ASCII characters, without spaces. "
            "'openssl rand -hex 24' makes one"
        )
    return token


def _check_line(ends: tuple[float, ...]) -> tuple[float, ...]:
    if len(ends) != 4 or not all(0 <= end <= 1 for end in ends) or ends[:2] == ends[2:]:
        raise ValueError("give its two ends as fractions of the picture, such as 0.5,0,0.5,1")
    return ends


Line = Annotated[tuple[float, ...], WITH_COMMAS, AfterValidator(_check_line)]


def checked_endpoint(address: str) -> str:
    port = r"(:([1-5]?\d{1,4}|6[0-4]\d{3}))?"
    if not re.fullmatch(rf"https?://([\w.-]+|\[[0-9a-f:]+\]){port}(/[\w./-]*)?", address, re.A):
        raise ValueError("it must be an address such as https://s3.example.com:9000")
    return address


def checked_word(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("it must be ASCII, without spaces")
    return text


def checked_region(name: str) -> str:
    if not re.fullmatch(r"[\w-]+", name, re.A):
        raise ValueError("it must be a region's code, such as eu-west-1")
    return name


def checked_model_name(name: str) -> str:
    if not MODEL_NAME.fullmatch(name):
        raise ValueError("a model's name is up to 63 letters, digits, - and _, such as shop-7")
    return name


def _by_name(given: object) -> object:
    """Several stores are each NAME=STORE, in a list or with spaces between."""
    is_text = isinstance(given, str) and not os.path.exists(given)  # noqa: PTH110 (it never raises)
    words = re.split(rf"[\s,]+(?={MODEL_NAME.pattern}=)", str(given)) if is_text else given
    if isinstance(given, dict):
        words = [f"{name}={store}" for name, store in given.items()]
    if not isinstance(words, list | tuple):
        return given
    pairs = [str(word).partition("=")[::2] for word in words]
    if len(pairs) == 1 and not (pairs[0][1] and MODEL_NAME.fullmatch(pairs[0][0])):
        return words[0]
    if not (pairs and all(store for _, store in pairs)) or len(dict(pairs)) < len(pairs):
        raise ValueError("give each store a name of its own, as in bakery=STORE fruit=STORE")
    return {checked_model_name(name): store for name, store in pairs}


def _as_pin(given: object) -> object:
    if given is None or str(given).isdecimal() or str(given).lower() == "stable":
        return given and str(given).lower()
    raise ValueError("give a version's number, or stable")


ModelName = Annotated[str, AfterValidator(checked_model_name)]
S3Key = Annotated[
    SecretStr, AfterValidator(lambda key: SecretStr(checked_word(key.get_secret_value().strip())))
]
_Security = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
_Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
Token = Annotated[SecretStr, AfterValidator(_fit_for_a_header)]


class SettingsGroup(BaseModel):
    model_config = ConfigDict(frozen=True)


class MachineSettings(SettingsGroup):
    cache_dir: Folder = Field(default_factory=lambda: platformdirs.user_cache_path("onceseen"))
    device: Annotated[Literal["auto", "cpu", "cuda"], LOWER_CASE] = "auto"
    precision: Literal["auto", "float32", "mixed"] = "auto"
    compile: bool = False
    cuda_graph: bool = True
    threads: int = Field(default_factory=usable_cores, ge=1, le=1024)
    log_format: Annotated[Literal["text", "json"], LOWER_CASE] = "text"


class ServerSettings(SettingsGroup):
    host: str = "127.0.0.1"
    port: int | None = Field(default=None, ge=0, le=65535)
    token: Token | None = None
    tokens_file: Folder | None = None
    allow_anonymous: bool = False
    tls_cert_file: File | None = None
    tls_key_file: File | None = None


class StreamSettings(SettingsGroup):
    stream: str | None = None
    model: ModelName | None = None
    trainer_token: Token | None = None
    max_record_bytes: int = Field(default=1_000_000, ge=10_000, le=64_000_000)
    kafka_timeout_seconds: Seconds = 10
    kafka_retention_hours: float = Field(default=168, ge=0.01, le=10**6)
    kafka_create_topic: bool = False
    kafka_group: str | None = None
    kafka_security_protocol: Annotated[_Security, _CAPITALS] = "PLAINTEXT"
    kafka_ca_file: File | None = None
    kafka_cert_file: File | None = None
    kafka_key_file: File | None = None
    kafka_key_password: SecretStr | None = None
    kafka_sasl_mechanism: Annotated[_Mechanism, _CAPITALS] = "PLAIN"
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None


class StoreSettings(SettingsGroup):
    home: Folder = Path("onceseen-home")
    models: Annotated[str | dict[str, str] | None, BeforeValidator(_by_name)] = None
    models_token: Token | None = None
    models_ca_file: File | None = None
    # obstore panics on any other form.
    s3_endpoint: Annotated[str, AfterValidator(checked_endpoint)] | None = None
    s3_region: Annotated[str, AfterValidator(checked_region)] | None = None
    s3_access_key: S3Key | None = None
    s3_secret_key: S3Key | None = None
    s3_instance_role: bool = False


class NodeSettings(SettingsGroup):
    poll_seconds: Seconds = 1
    pin_version: Annotated[Count | Literal["stable"] | None, BeforeValidator(_as_pin)] = None
    public_key_file: File | None = None
    max_waiting_requests: Count = 64
    camera: SecretStr | None = None
    camera_name: str = Field(default_factory=socket.gethostname, min_length=1)
    events: SecretStr | None = None
    mqtt_ca_file: File | None = None
    feedback: str | None = None
    feedback_seconds: Seconds = 120
    corrections_per_minute: int = Field(default=20, ge=0, le=MAX_COUNT)
    region: Region | None = None
    fps: float = Field(default=5, ge=0.001, le=1000)
    line: Line | None = None
    votes: int = Field(default=5, ge=1, le=1000)


class UnknownsSettings(StreamSettings):
    unknowns: str | None = None
    unknowns_hours: float = Field(default=72, gt=0, le=10**5)
    doubt_below: float = Field(default=0.5, ge=0, le=1)
    captures_per_minute: Count = 20
    capture_buffer: Count = 200
    max_sightings: int = Field(default=2000, ge=1, le=10_000)


class Settings(MachineSettings, ServerSettings, StoreSettings, NodeSettings, UnknownsSettings):
    """All that a node reads."""

    @property
    def store(self) -> str:
        if not isinstance(stores := self.models, dict):
            return stores or str(self.home / "models")
        name = self.model or (next(iter(stores)) if len(stores) == 1 else "")
        if name not in stores:
            raise OnceseenError(f"Choose one of the models with --model: {', '.join(stores)}.")
        return stores[name]

    @property
    def tokens_path(self) -> Path:
        return self.tokens_file or self.home / "tokens.json"
