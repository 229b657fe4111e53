"""Finding the image in what a client sent: a file, a form, JSON or base64."""

import base64
import json
import math
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from python_multipart import create_form_parser

from onceseen_edge.http.questions import OPTIONS, Options
from onceseen_protocol.bodies import Refusal
from onceseen_protocol.images.formats import format_of

# A number in JSON takes many times its bytes once it is parsed.
MAX_JSON_BYTES = 16_000_000
_MOST_FORM_PARTS = 100
# No image is shorter than this in base64, and most other fields of a form are.
_SHORTEST_IMAGE = 40
_DATA_URL = re.compile(rb"\s*data:[^,]{0,200};base64,", re.I)
_FIELD = re.compile(rb"\w{1,40}=(?=[\w%/])")
_TEXT = re.compile(rb"[\t-\r -~]+")
_SEND = "Send the file's bytes, as in curl --data-binary @photo.jpg, or the file in base64"


class Payload(NamedTuple):
    image: bytes
    options: Options


def payload_of(body: bytes, content_type: str) -> Payload:
    if content_type.lower().startswith("multipart/"):
        return _in_form(body, content_type)
    if body[:100].lstrip().startswith((b"{", b"[", b'"')):
        return _in_json(body)
    if format_of(body) or not _is_text(body):
        return Payload(body, {})
    if _FIELD.match(body):
        pairs = [each.partition(b"=")[::2] for each in body.split(b"&", 99)]
        others, _ = _apart([(name, unquote_to_bytes(value)) for name, value in pairs])
        # In base64 a plus sign is itself, and in a name it is a space.
        named = (pair for pair in pairs if _is_option(pair[0], unquote_to_bytes(pair[1])))
        _, options = _apart([(k, unquote_to_bytes(v.replace(b"+", b" "))) for k, v in named])
        return Payload(_only(others), options)
    return Payload(as_file(body), {})


def _is_option(name: bytes, value: bytes) -> bool:
    """The image may be in a field of any name, such as `camera`."""
    if name.decode(errors="replace") not in OPTIONS:
        return False
    with suppress(Refusal):
        return _is_text(file := as_file(value)) or not format_of(file)
    return True


def _apart(fields: list[tuple[bytes, bytes]]) -> tuple[list[bytes], Options]:
    """The fields that may hold the image, and the options."""
    options = defaultdict(list)
    for name, value in fields:
        if _is_option(name, value):
            options[name.decode()].append(value.decode(errors="replace"))
    return [value for name, value in fields if not _is_option(name, value)], options


def as_file(content: bytes) -> bytes:
    """A file as it is, or out of base64 or a data URL."""
    if format_of(content) or not _is_text(content):
        return content
    prefix = _DATA_URL.match(content)
    text = content[prefix.end() if prefix else 0 :].translate(None, b" \t\r\n").rstrip(b"=")
    try:
        file = base64.b64decode(text + b"=" * (-len(text) % 4), b"-_", validate=True)
    except ValueError:
        raise Refusal(f"not an image, but {_described(content)}. {_SEND}") from None
    if not format_of(file) and file[4:8] != b"ftyp":
        raise Refusal(f"not an image, but text, which as base64 holds no image either. {_SEND}")
    return file


def _is_text(content: bytes) -> bool:
    return _TEXT.fullmatch(content[:100]) is not None


def _described(text: bytes) -> str:
    if re.match(rb"\s*\w+://", text):
        return "an address, and a node fetches nothing"
    if re.fullmatch(rb".{1,500}\.\w{3,4}\s*", text):
        return "a file's name"
    if re.match(rb"\s*data:", text):
        return "a data URL that is not valid base64"
    if text.startswith((b"b'", b'b"')):
        return "bytes as Python prints them, b'...'"
    return "text that is not valid base64"


def _in_json(body: bytes) -> Payload:
    if len(body) > MAX_JSON_BYTES:
        raise Refusal(f"the JSON is over {MAX_JSON_BYTES // 10**6} MB. {_SEND}", 413)
    try:
        content = json.loads(body)
    except (ValueError, RecursionError):
        raise Refusal(f"not an image, but JSON that is not valid. {_SEND}") from None
    fields = content.items() if isinstance(content, dict) else [("", content)]
    texts, options = _apart(
        [
            (
                name.encode(errors="replace"),
                (v if isinstance(v, str) else json.dumps(v)).encode(errors="replace"),
            )
            for name, v in fields
            if isinstance(v, str) or (name in OPTIONS and v is not None)
        ]
    )
    if not texts:
        raise Refusal('the JSON has no image in it. Send {"image": "..."}, with the file in base64')
    return Payload(_only(texts), options)


def _only(fields: list[bytes]) -> bytes:
    """The field that holds an image, whatever it is called."""
    images, refusals = [], []
    for field in sorted(fields, key=len, reverse=True)[:_MOST_FORM_PARTS]:
        try:
            if format_of(file := as_file(field)) or len(file) > _SHORTEST_IMAGE:
                images.append(file)
        except Refusal as refusal:
            refusals.append(refusal)
    # A note may have accents, or start as a format does, like 'BMW' and 'P1'.
    images = [each for each in images if format_of(each) and not _is_text(each)] or images[:1]
    if len(images) > 1:
        raise Refusal(f"the request has {len(images)} images. Send one at a time")
    if not images:
        raise refusals[0] if refusals else Refusal(f"the request has no image. {_SEND}")
    return images[0]


def _in_form(body: bytes, content_type: str) -> Payload:
    """Starlette's own parser would put a large file on the disk."""
    files: list[Any] = []
    fields: list[Any] = []
    config: Any = {"MAX_MEMORY_FILE_SIZE": math.inf}
    try:
        headers = {"Content-Type": content_type.encode("latin-1")}
        parser = create_form_parser(headers, fields.append, files.append, config)
        for start in range(0, len(body), 1 << 16):
            parser.write(body[start : start + (1 << 16)])
            if len(files) + len(fields) > _MOST_FORM_PARTS:
                raise Refusal(f"the form has more than {_MOST_FORM_PARTS} parts")
        parser.finalize()
    except ValueError as error:
        raise Refusal(f"the form is damaged ({error}). Let the client set Content-Type") from None
    if len(files) > 1 or not (files or fields):
        raise Refusal(
            f"the form must have one file, and has {len(files)}: curl -F image=@photo.jpg"
        )
    others, options = _apart([(field.field_name or b"", field.value or b"") for field in fields])
    if files:
        return Payload(as_file(files[0].file_object.getvalue()), options)
    try:
        return Payload(_only(others), options)
    except Refusal as refusal:
        raise Refusal(f"{refusal}. In a form, that is curl -F image=@photo.jpg") from None
