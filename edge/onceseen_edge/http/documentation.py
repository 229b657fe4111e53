"""What the OpenAPI document says of the routes that read their own bodies."""

from typing import Any

from onceseen_edge.feedback import Given, Receipt
from onceseen_edge.http.inference_protocol import JSON_LENGTH, MAX_IMAGES
from onceseen_protocol.bodies import Error
from onceseen_protocol.models.flaws import FlawPrediction
from onceseen_protocol.models.objects import ScenePrediction
from onceseen_protocol.models.runtime import Prediction

_REFUSALS: dict[int | str, dict[str, Any]] = {
    code: {"model": Error, "description": meaning}
    for code, meaning in {
        400: "Not a readable image, or not a valid request",
        408: "The body came too slowly",
        413: "Too large",
        503: "No model yet, or busy",
    }.items()
}
_TEXT = {"type": "string"}
_FILE = _TEXT | {"format": "binary"}

PREDICT: dict[str, Any] = {
    "summary": "Classify one photo",
    "description": "The body is the image file, or a form with one file. The file may also be in "
    "base64 or a data URL, alone or as a field of a form or of JSON. The parameters may be "
    "fields too.",
    "responses": {
        200: {"model": Prediction | ScenePrediction | FlawPrediction, "description": "The answer"},
        **_REFUSALS,
    },
    "openapi_extra": {
        "parameters": [
            {"name": name, "in": "query", "description": meaning, "schema": schema}
            for name, meaning, schema in [
                ("top", "How many candidates to give.", {"type": "integer"}),
                ("classes", "The only classes to choose from.", {"type": "array", "items": _TEXT}),
                ("camera", "What took the picture.", _TEXT),
                ("model", "On a node with several.", _TEXT),
            ]
        ],
        "requestBody": {
            "required": True,
            "content": {
                "multipart/form-data": {
                    "schema": {"type": "object", "properties": {"image": _FILE}}
                },
                "application/octet-stream": {"schema": _FILE},
            },
        },
    },
}

FEEDBACK: dict[str, Any] = {
    "summary": "Give the true label of an earlier prediction",
    "responses": {
        200: {"model": Receipt, "description": "It is counted"},
        400: {"model": Error, "description": "Not valid"},
        409: {"model": Error, "description": "Feedback is off, or another label was given before"},
        410: {"model": Error, "description": "The id has expired"},
    },
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": Given.model_json_schema()}},
        }
    },
}

_ONE_RED_PIXEL = {"name": "image", "datatype": "UINT8", "shape": [1, 1, 1, 3], "data": [255, 0, 0]}
INFER: dict[str, Any] = {
    "summary": f"Classify up to {MAX_IMAGES} photos, by the Open Inference Protocol",
    "description": "A model without a name is `onceseen`. "
    "Its input `image` is BYTES of shape [N], which are "
    "image files (in JSON, as base64), or UINT8 of shape [N, height, width, 3]. Its outputs are "
    "`label`, `confidence` and `unknown`, and on request `embedding`, `class_id`, `metadata`, "
    "`id` and `top`. The request's parameters may give `top`, `classes` and `camera`. "
    "A model of objects adds `objects` and `counts`, as JSON. One of flaws adds `flawed`, "
    "`flaw_score` and `regions`, which is JSON, and on request `heat_map`. "
    "Neither has `embedding`. "
    f"With binary data, the header `{JSON_LENGTH}` gives the length of the JSON before it.",
    "responses": {404: {"model": Error, "description": "No such model or version"}, **_REFUSALS},
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "content": {
                "application/json": {
                    "schema": {"type": "object", "required": ["inputs"]},
                    "example": {"inputs": [_ONE_RED_PIXEL]},
                },
                "application/octet-stream": {"schema": _FILE},
            },
        }
    },
}
