"""The predict command's walk over files, and its output."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from itertools import count
from pathlib import Path

from onceseen_protocol.datasets.files import in_folder, is_video
from onceseen_protocol.datasets.skipped import log_skipped
from onceseen_protocol.errors import BadImageError, OnceseenError
from onceseen_protocol.files import make_folder, write_atomically
from onceseen_protocol.images import as_bytes, opened
from onceseen_protocol.images.encoding import as_jpeg
from onceseen_protocol.models.flaws import FlawPrediction
from onceseen_protocol.models.objects import ScenePrediction
from onceseen_protocol.models.runtime import Model, Prediction
from onceseen_protocol.parallel import map_in_threads
from onceseen_protocol.progress import log, track
from onceseen_protocol.text import percent, printable

_LABEL_WIDTH = 24
_DRAWN_SIDE = 1024


def predict_files(
    model: Model, paths: Sequence[Path], threads: int, as_json: bool, draw: Path | None = None
) -> bool:
    """Says whether every image could be read. One that cannot does not stop the others."""

    def attempt(path: Path) -> Prediction | BadImageError:
        try:
            prediction = model.predict(image := as_bytes(path))
            if path in drawings:
                with opened(image, _DRAWN_SIDE, model.manifest.preprocessing.pixel_range) as whole:
                    drawn = as_jpeg(prediction.drawn_on(whole))
                write_atomically(drawings[path], [drawn])
            return prediction
        except BadImageError as error:
            return error

    files = [file for path in paths for file in (_images_in(path) if path.is_dir() else [path])]
    if not files:
        raise OnceseenError(f"Found no images in {', '.join(map(str, paths))}.")
    drawings = _places_in(draw, files) if draw else {}
    results = map_in_threads(attempt, files, threads)
    # On a terminal, the lines themselves show the progress.
    if not sys.stdout.isatty():
        results = track(results, "Classifying", len(files))
    all_read = True
    for path, result in zip(files, results, strict=True):
        if isinstance(result, BadImageError):
            log.warning("Skipped %s: %s", path, result)
            all_read = False
        elif as_json:
            print(json.dumps({"path": str(path), **asdict(result)}), flush=True)
        else:
            print(printable(_line(path, result)), flush=True)
    return all_read


def _places_in(folder: Path, files: Sequence[Path]) -> dict[Path, Path]:
    """No drawing takes the place of a photo, or of another drawing."""
    if folder.resolve() in {file.resolve().parent for file in files}:
        raise OnceseenError(f"{folder} holds the photos themselves. Give --draw another folder.")
    if folder.is_file():
        raise OnceseenError(f"{folder} is a file. Give --draw a folder.")
    make_folder(folder)
    places, taken = {}, set()
    for file in files:
        names = (f"{file.stem}{f'-{number}' * (number > 1)}.jpg" for number in count(1))
        places[file] = folder / next(name for name in names if name.casefold() not in taken)
        taken.add(places[file].name.casefold())
    return places


def _images_in(folder: Path) -> list[Path]:
    found = in_folder(folder)
    for path in [*found.others, *filter(is_video, found.media)]:
        found.skip(path, "not an image")
    log_skipped(found.skipped)
    return [folder / path for path in found.media if not is_video(path)]


def _line(path: Path, prediction: Prediction) -> str:
    if isinstance(prediction, ScenePrediction):
        counts = ", ".join(f"{number} {name}" for name, number in prediction.counts.items())
        return f"{path}: {counts or 'nothing'}"
    if isinstance(prediction, FlawPrediction):
        verdict = f"flawed: {prediction.label}" if prediction.flawed else prediction.label
        return f"{verdict:<{_LABEL_WIDTH}} {prediction.flaw_score:>6.2f}  {path}"
    label = f"unknown (nearest: {prediction.label})" if prediction.unknown else prediction.label
    return f"{label:<{_LABEL_WIDTH}} {percent(prediction.confidence):>6}  {path}"
