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
    """The text under each field is its row in docs/reference/settings.md, and links from there."""

    model_config = ConfigDict(frozen=True)


class MachineSettings(SettingsGroup):
    cache_dir: Folder = Field(default_factory=lambda: platformdirs.user_cache_path("onceseen"))
    """The folder for exported encoders, named data sets, and a node's copy of its last good model.
    By default it is `onceseen` in the user's cache folder, which is `~/.cache` on Linux."""
    device: Annotated[Literal["auto", "cpu", "cuda"], LOWER_CASE] = "auto"
    """Where to compute: `cpu`, `cuda`, or `auto` to use a [GPU](training.md#on-a-gpu) if one works.
    With `cuda` and no GPU, a trainer stops, while a node serves on the CPU and raises an alert."""
    precision: Literal["auto", "float32", "mixed"] = "auto"
    """How PyTorch computes: in `float32`, `mixed`, or `auto`, which is mixed only on a GPU."""
    compile: bool = False
    """Whether training uses `torch.compile`, which needs a C++ compiler."""
    cuda_graph: bool = True
    """Whether a GPU [records a training step and replays it](training.md#on-a-gpu)."""
    threads: int = Field(default_factory=usable_cores, ge=1, le=1024)
    """How many cores to use for decoding, for the encoder and for training. By default all usable
    cores are used, within any CPU quota."""
    log_format: Annotated[Literal["text", "json"], LOWER_CASE] = "text"
    """Whether the log is written as `text` or as `json`."""


class ServerSettings(SettingsGroup):
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int | None = Field(default=None, ge=0, le=65535)
    """The port to listen on. By default it is 8000 for `serve` and 8001 for `train`, and 0 picks a
    free one. `train --once` listens only if this is set."""
    token: Token | None = None
    """The token that this server's clients must send. It has at least 16 characters."""
    tokens_file: Folder | None = None
    """The file of [named tokens](security.md#named-tokens). By default it is `tokens.json` in the
    home, or in the folder that `homes` names."""
    allow_anonymous: bool = False
    """Whether a server may listen beyond this machine without a token."""
    tls_cert_file: File | None = None
    """A PEM file with this server's certificate."""
    tls_key_file: File | None = None
    """A PEM file with that certificate's unencrypted key."""


class StreamSettings(SettingsGroup):
    stream: str | None = None
    """The stream to read or to write. The flags `--from` and `--to` set it."""
    model: ModelName | None = None
    """Which model a command or a record is for, where there are several."""
    trainer_token: Token | None = None
    """The token to send to a trainer's API."""
    max_record_bytes: int = Field(default=1_000_000, ge=10_000, le=64_000_000)
    """`send` shrinks any photo that is larger than this."""
    kafka_timeout_seconds: Seconds = 10
    """How long to wait for a broker before giving up, or before trying again."""
    kafka_retention_hours: float = Field(default=168, ge=0.01, le=10**6)
    """How long a topic that Onceseen creates keeps its photos."""
    kafka_create_topic: bool = False
    """Whether the trainer creates a topic that is missing, as `send` does."""
    kafka_group: str | None = None
    """The name under which Kafka's lag tools show the trainer's place in the stream of photos. By
    default it is `onceseen-` followed by 12 characters of the home's id."""
    kafka_security_protocol: Annotated[_Security, _CAPITALS] = "PLAINTEXT"
    """How to connect to the broker: `PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`."""
    kafka_ca_file: File | None = None
    """A PEM file with the authority that signed the broker's certificate. By default the system's
    authorities are trusted."""
    kafka_cert_file: File | None = None
    """A PEM file with a client certificate."""
    kafka_key_file: File | None = None
    """The file with that certificate's key, unless the certificate's own file holds it."""
    kafka_key_password: SecretStr | None = None
    """The password of that key."""
    kafka_sasl_mechanism: Annotated[_Mechanism, _CAPITALS] = "PLAIN"
    """The SASL mechanism: `PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`."""
    kafka_username: str | None = None
    """The user name for SASL."""
    kafka_password: SecretStr | None = None
    """The password for SASL."""


class StoreSettings(SettingsGroup):
    home: Folder = Path("onceseen-home")
    """The trainer's home, which is the folder that holds all that one model has learned."""
    models: Annotated[str | dict[str, str] | None, BeforeValidator(_by_name)] = None
    """The store from which to take the model. By default it is the folder `models` in the home. To
    serve several models, give each as `NAME=STORE`, with spaces between them or, in the settings
    file, as a list."""
    models_token: Token | None = None
    """The token to send to the store."""
    models_ca_file: File | None = None
    """A PEM file with the certificate of the store or the trainer, or with its authority. By
    default the usual authorities are trusted."""
    # obstore panics on any other form.
    s3_endpoint: Annotated[str, AfterValidator(checked_endpoint)] | None = None
    """The server's address, such as `https://s3.example.com:9000`. By default it is AWS.
    `models_ca_file` can name the server's authority."""
    s3_region: Annotated[str, AfterValidator(checked_region)] | None = None
    """The bucket's region. By default it is `us-east-1`."""
    s3_access_key: S3Key | None = None
    """The id of the access key."""
    s3_secret_key: S3Key | None = None
    """The secret of that key."""
    s3_instance_role: bool = False
    """Whether to ask the cloud machine or the container for the credentials of its role."""


class NodeSettings(SettingsGroup):
    poll_seconds: Seconds = 1
    """How long a node waits between looks for a new version."""
    pin_version: Annotated[Count | Literal["stable"] | None, BeforeValidator(_as_pin)] = None
    """The number of the one version that a node serves, or [`stable`](chain.md#a-few-nodes-first)
    for the one that was promoted last. By default a node serves the newest."""
    public_key_file: File | None = None
    """A copy of the home's `public-key.pem`. A node that has it takes only versions that the home
    has signed."""
    max_waiting_requests: Count = 64
    """How many requests may wait for an answer once their bodies have arrived. A node answers any
    more with 503."""
    camera: SecretStr | None = None
    """The video that `watch` [watches](clients.md#watching-a-camera), unless its command line names
    another."""
    camera_name: str = Field(default_factory=socket.gethostname, min_length=1)
    """The camera's name in events, metrics and feedback. Any node also uses it for a request that
    names no camera. By default it is the machine's host name."""
    events: SecretStr | None = None
    """An MQTT or Kafka topic to which `watch` [also publishes its events](clients.md#events)."""
    mqtt_ca_file: File | None = None
    """For `mqtts://`, a PEM file with the broker's certificate or its authority. By default the
    system's authorities are trusted."""
    feedback: str | None = None
    """The stream or the trainer to which a node sends corrections. With `none`, a node counts
    feedback and sends nothing. If this is not set, a node takes no feedback."""
    feedback_seconds: Seconds = 120
    """How long a node holds an answer and its photo, in case feedback comes."""
    corrections_per_minute: int = Field(default=20, ge=0, le=MAX_COUNT)
    """The largest number of corrections that a node sends in a minute."""
    region: Region | None = None
    """The part of each frame to look at, as fractions: `[left, top, right, bottom]`. The flag
    `--crop` of `watch` sets it. By default the whole frame is used."""
    fps: float = Field(default=5, ge=0.001, le=1000)
    """The largest number of frames to look at in a second."""
    line: Line | None = None
    """For objects, a line whose [crossings are counted](objects.md#video). Give the x and y of each
    end, as fractions of the frame."""
    votes: int = Field(default=5, ge=1, le=1000)
    """How many of the latest frames vote on the answer."""


class UnknownsSettings(StreamSettings):
    unknowns: str | None = None
    """The stream to which a node sends the photos that it does not know, and from which the trainer
    fills its inbox."""
    unknowns_hours: float = Field(default=72, gt=0, le=10**5)
    """How long such a photo is kept on a node, in the inbox, and in a stream that Onceseen
    creates."""
    doubt_below: float = Field(default=0.5, ge=0, le=1)
    """A photo of a known class also goes to the inbox if its confidence is below this. Give the
    nodes and the trainer the same value. A home remembers it."""
    captures_per_minute: Count = 20
    """The largest number of such photos that a node sends in a minute."""
    capture_buffer: Count = 200
    """How many of them a node holds while it cannot reach the stream. It holds as many corrections
    too."""
    max_sightings: int = Field(default=2000, ge=1, le=10_000)
    """How many photos the inbox holds. A stream of unknowns that is a folder holds as many."""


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
