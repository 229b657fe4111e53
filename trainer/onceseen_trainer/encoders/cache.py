"""Exported encoders, made once per machine and shared by its homes."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.files import is_intact
from onceseen_protocol.models.manifest import Encoder, EncoderVariant
from onceseen_protocol.progress import log
from onceseen_trainer.encoders.presets import PLAIN, View
from onceseen_trainer.encoders.source import find_weights, identify, shown_name, view_of

INDEX = "export.json"


class ExportIndex(BaseModel):
    schema_version: int = 1
    width: int
    height: int
    variants: list[EncoderVariant]


@dataclass(frozen=True)
class CachedEncoder:
    encoder: Encoder
    width: int
    height: int
    folder: Path


def cached_encoder(name: str, view: View, cache_dir: Path) -> CachedEncoder:
    weights = find_weights(name)
    identity = identify(weights, view := view_of(weights, view))
    folder = cache_dir / "encoders" / identity
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        index = _intact_index(folder)
        if index is None:
            log.info("Exporting %s to ONNX. This takes about a minute, once for each task.", name)
            _export(name, weights, view, folder)
            index = ExportIndex.model_validate_json((folder / INDEX).read_bytes())
    shown = shown_name(name) + ("" if view == PLAIN else f", {view}")
    encoder = Encoder(name=shown, identity=identity, variants=index.variants)
    return CachedEncoder(encoder, index.width, index.height, folder)


def _intact_index(folder: Path) -> ExportIndex | None:
    if not (folder / INDEX).exists():
        return None
    index = ExportIndex.model_validate_json((folder / INDEX).read_bytes())
    files = [variant.file for variant in index.variants]
    return index if all(is_intact(folder / file.sha256, file) for file in files) else None


def _export(name: str, weights: Path, view: View, folder: Path) -> None:
    """In a process of its own, so that the trainer never holds torch's memory."""
    command = [sys.executable, "-m", "onceseen_trainer.encoders.export_process"]
    done = subprocess.run(
        [*command, weights.absolute(), view, folder.absolute()],
        capture_output=True,
        text=True,
        errors="replace",
        cwd=folder,
    )
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "Error" in line]
        cause = errors[-1].strip() if errors else f"exit status {done.returncode}; out of memory?"
        raise OnceseenError(f"Cannot export the encoder '{name}' ({cause}).")
