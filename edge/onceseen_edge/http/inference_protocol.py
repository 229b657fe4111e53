"""The Open Inference Protocol's messages, with the binary tensor extension."""

import json
import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from onceseen_edge.http.payloads import MAX_JSON_BYTES, as_file
from onceseen_edge.node import Answer
from onceseen_protocol.bodies import Refusal
from onceseen_protocol.boxes import Task
from onceseen_protocol.errors import first_problem
from onceseen_protocol.images import Pixels
from onceseen_protocol.models.runtime import Model

JSON_LENGTH = "Inference-Header-Content-Length"
MAX_IMAGES = 64
_DATATYPES = {"label": "BYTES", "confidence": "FP32", "unknown": "BOOL", "embedding": "FP32"}
_DATATYPES |= {"class_id": "BYTES", "metadata": "BYTES", "id": "BYTES", "top": "BYTES"}
_DATATYPES |= {"objects": "BYTES", "counts": "BYTES"}
_DATATYPES |= {"flawed": "BOOL", "flaw_score": "FP32", "regions": "BYTES", "heat_map": "BYTES"}
_AS_JSON = "metadata", "top", "objects", "counts", "regions"
_ON_REQUEST = "embedding", "class_id", "metadata", "id", "top", "heat_map"
_OF_ANY_TASK = {"label", "confidence", "unknown", "class_id", "metadata", "id", "top"}
_OF_TASK: dict[Task, set[str]] = {
    "classes": {"embedding"},
    "objects": {"objects", "counts"},
    "flaws": {"flawed", "flaw_score", "regions", "heat_map"},
}


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True)


class Parameters(_Strict):
    binary_data_size: NonNegativeInt | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False
    classification: int = 0
    top: Any = None
    classes: Any = None
    camera: Any = None


class Input(_Strict):
    name: str
    shape: list[NonNegativeInt] = Field(max_length=8)
    datatype: str
    parameters: Parameters | None = None
    data: list[Any] | None = None


class Output(_Strict):
    name: str
    parameters: Parameters | None = None


class InferenceRequest(_Strict):
    id: str | None = None
    parameters: Parameters | None = None
    inputs: list[Input] = Field(min_length=1, max_length=1)
    outputs: list[Output] | None = Field(default=None, max_length=len(_DATATYPES))

    @property
    def options(self) -> dict[str, object]:
        given = self.parameters or Parameters()
        return given.model_dump(include={"top", "classes", "camera"}, exclude_none=True)


def _outputs_of(model: Model) -> dict[str, str]:
    offered = _OF_ANY_TASK | _OF_TASK[model.manifest.task]
    return {name: kind for name, kind in _DATATYPES.items() if name in offered}


def tensors(model: Model) -> dict[str, list[dict[str, object]]]:
    embedding_size = model.head.embedding_size
    return {
        "inputs": [{"name": "image", "datatype": "BYTES", "shape": [-1]}],
        "outputs": [
            {"name": n, "datatype": t, "shape": [-1, embedding_size] if n == "embedding" else [-1]}
            for n, t in _outputs_of(model).items()
        ],
    }


def as_triton_config(name: str, metadata: dict[str, list[dict[str, object]]]) -> dict[str, object]:
    config: dict[str, object] = {"name": name, "platform": "onnxruntime_onnx", "max_batch_size": 0}
    for side, listed in metadata.items():
        config[side.removesuffix("s")] = [
            {
                "name": each["name"],
                "data_type": f"TYPE_{each['datatype']}".replace("BYTES", "STRING"),
                "dims": each["shape"],
            }
            for each in listed
        ]
    return config


def parse(
    body: bytes, json_length: str | None, model: Model
) -> tuple[InferenceRequest, list[bytes | Pixels]]:
    """The request, and its images as files or as pixels."""
    offered = _outputs_of(model)
    if json_length == "0":
        whole = Input(name="image", shape=[1], datatype="BYTES")
        in_kind = Parameters(binary_data_output=True)
        return InferenceRequest(inputs=[whole], parameters=in_kind), [as_file(body)]
    given = str(len(body)) if json_length is None else json_length
    if not (given.isdecimal() and len(given) < 10 and int(given) <= len(body)):
        raise Refusal(f"{JSON_LENGTH} must be a number, and at most the body's {len(body)} bytes")
    if (length := int(given)) > MAX_JSON_BYTES:
        raise Refusal(f"the JSON is over {MAX_JSON_BYTES // 10**6} MB: send binary data", 413)
    try:
        request = InferenceRequest.model_validate_json(body[:length])
    except ValidationError as error:
        raise Refusal(f"not an inference request ({first_problem(error)})") from None
    for output in request.outputs or ():
        if output.name not in offered:
            raise Refusal(f"there is no output '{output.name[:99]}'. Ask for {', '.join(offered)}")
        if output.parameters and output.parameters.classification:
            raise Refusal("leave out 'classification': the output 'label' is the class")
    return request, _images(request.inputs[0], memoryview(body)[length:])


def _images(tensor: Input, binary: memoryview) -> list[bytes | Pixels]:
    if tensor.name not in ("image", "pixels"):
        raise Refusal(f"there is no input '{tensor.name[:99]}'. The input is 'image'")
    size = tensor.parameters.binary_data_size if tensor.parameters else None
    if (size is None) == (tensor.data is None):
        raise Refusal("the input needs either 'data' or the parameter 'binary_data_size'")
    if (size or 0) != len(binary):
        raise Refusal(f"{size or 0} bytes should follow the JSON, and {len(binary)} do")
    if tensor.datatype == "BYTES":
        return [*_files(tensor, binary)]
    if tensor.datatype == "UINT8":
        return [*_pixels(tensor, binary)]
    raise Refusal(f"the input is BYTES (image files) or UINT8 (pixels), not {tensor.datatype[:20]}")


def _files(tensor: Input, binary: memoryview) -> list[bytes]:
    if not tensor.shape or tensor.shape[1:] not in ([], [1]):
        raise Refusal(f"image files have the shape [N] or [N, 1], not {tensor.shape}")
    count = _checked_count(tensor.shape[0])
    if tensor.data is None:
        files = list(_split(binary, count))
    else:
        try:
            texts = np.array(tensor.data, object).ravel()
            files = [text.encode("ascii") for text in texts]
        except (ValueError, AttributeError):
            raise Refusal("in JSON, each image file is a string in base64") from None
    if len(files) != count:
        raise Refusal(f"the shape {tensor.shape} does not match the number of files")
    for number, file in enumerate(files):
        try:
            files[number] = as_file(file)
        except Refusal as refusal:
            raise Refusal(f"image {number}: {refusal}" if count > 1 else str(refusal)) from None
    return files


def _split(binary: memoryview, count: int) -> Iterator[bytes]:
    """Stops at one file too many."""
    for _ in range(count + 1):
        if not binary:
            return
        end = 4 + int.from_bytes(binary[:4], "little")
        if end > len(binary):
            raise Refusal("each BYTES element is its length in 4 bytes and then that many bytes")
        yield bytes(binary[4:end])
        binary = binary[end:]


def _pixels(tensor: Input, binary: memoryview) -> Pixels:
    shape = tensor.shape
    if len(shape) not in (3, 4) or shape[-1] != 3 or 0 in shape:
        raise Refusal(f"RGB pixels have the shape [N, height, width, 3], not {shape}")
    _checked_count(math.prod(shape[:-3]))
    values = np.frombuffer(binary, np.uint8) if tensor.data is None else _bytes_in(tensor.data)
    if values.size != math.prod(shape):
        raise Refusal(f"the shape {shape} needs {math.prod(shape)} values, not {values.size}")
    return values.reshape(-1, *shape[-3:])


def _bytes_in(data: list[Any]) -> Pixels:
    try:
        return np.frombuffer(bytes(np.array(data, object).ravel().tolist()), np.uint8)
    except (ValueError, TypeError):
        raise Refusal("UINT8 data is whole numbers from 0 to 255, flat or evenly nested") from None


def _checked_count(images: int) -> int:
    if not 1 <= images <= MAX_IMAGES:
        raise Refusal(f"a request has from 1 to {MAX_IMAGES} images, not {images}")
    return images


def _output(answer: Answer, name: str) -> object:
    if name in _AS_JSON:
        return json.dumps(getattr(answer.prediction, name), default=vars)
    value = answer.embedding if name == "embedding" else getattr(answer.prediction, name)
    return "" if value is None else value


def reply(request: InferenceRequest, model: str, answers: Sequence[Answer]) -> Response:
    outputs, blocks = [], []
    usual = (n for n in _DATATYPES if n not in _ON_REQUEST and hasattr(answers[0].prediction, n))
    for output in request.outputs or [Output(name=name) for name in usual]:
        name = output.name
        values = [_output(answer, name) for answer in answers]
        array = np.array(values, object if _DATATYPES[name] == "BYTES" else None)
        entry: dict[str, object] = {
            "name": name,
            "datatype": _DATATYPES[name],
            "shape": array.shape,
        }
        as_binary = output.parameters.binary_data if output.parameters else None
        if as_binary is None:
            as_binary = bool(request.parameters and request.parameters.binary_data_output)
        if as_binary:
            blocks.append(_packed(array, _DATATYPES[name]))
            entry["parameters"] = {"binary_data_size": len(blocks[-1])}
        else:
            entry["data"] = array.ravel().tolist()
        outputs.append(entry)
    message = {"model_name": model, "model_version": str(answers[0].prediction.version)}
    head = json.dumps({**message, "id": request.id or "", "outputs": outputs}).encode()
    if not blocks:
        return Response(head, media_type="application/json")
    headers = {JSON_LENGTH: str(len(head))}
    return Response(b"".join([head, *blocks]), 200, headers, "application/octet-stream")


def _packed(array: Any, datatype: str) -> bytes:
    if datatype == "BYTES":
        return b"".join(struct.pack("<I", len(text)) + text for text in map(str.encode, array))
    return bytes(array.astype("<f4" if datatype == "FP32" else "?").tobytes())
