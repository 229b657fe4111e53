"""The base install leaves out what only a trainer needs."""

from importlib.util import find_spec

from onceseen_protocol.errors import OnceseenError


def require_trainer() -> None:
    needed = "huggingface_hub", "jinja2", "matplotlib", "onnx", "safetensors", "sklearn", "timm"
    if not all(map(find_spec, needed)):
        raise OnceseenError("This needs the trainer extra: pip install 'onceseen[trainer]'")
