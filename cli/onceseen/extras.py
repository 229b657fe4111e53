"""The base install leaves out what only a trainer needs."""

from importlib.util import find_spec

from onceseen_protocol.errors import OnceseenError


def require_trainer() -> None:
    if not all(map(find_spec, ("huggingface_hub", "onnx", "safetensors", "sklearn", "timm"))):
        raise OnceseenError("Learning needs the trainer extra: pip install 'onceseen[trainer]'")
