"""The base install leaves out what only a trainer needs."""

from importlib.util import find_spec

from onceseen_protocol.errors import OnceseenError


def has_trainer() -> bool:
    needed = "huggingface_hub", "jinja2", "matplotlib", "onnx", "safetensors", "sklearn", "timm"
    return all(map(find_spec, needed))


def require_trainer() -> None:
    if not has_trainer():
        raise OnceseenError("This needs the trainer extra: pip install 'onceseen[trainer]'")
