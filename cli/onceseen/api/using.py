"""Taking the model to photos, to a camera or to another runtime."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from onceseen.api.arguments import Label, Location, class_name, settings_from
from onceseen_edge.follower import Follower, NoModelError
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.extras import require
from onceseen_protocol.files import write_atomically
from onceseen_protocol.images import ImageSource, as_bytes
from onceseen_protocol.models.manifest import Manifest
from onceseen_protocol.models.runtime import Prediction
from onceseen_trainer.pipeline.settings import TrainerSettings


class Predictor:
    """Classifies images in this process, as an edge node does. Threads may share one."""

    def __init__(self, models: Location | None = None, **given: Any) -> None:
        self._follower = loaded_follower(settings_from(models=models, **given))

    def predict(
        self,
        image: ImageSource,
        *,
        bgr: bool = False,
        top: int | None = None,
        classes: Iterable[Label] | None = None,
    ) -> Prediction:
        """With `bgr`, an array is in OpenCV's order. `top` is how many candidates to give, and
        `classes` are the only ones to choose from."""
        assert self._follower.model
        names = (
            None
            if classes is None
            else map(class_name, [classes] if isinstance(classes, str) else classes)
        )
        return self._follower.model.narrowed(top, names).predict(as_bytes(image, bgr))

    def refresh(self) -> bool:
        """Swaps in the store's newest version, and says whether there was one."""
        return self._follower.refresh()


def serve(models: Location | None = None, **given: Any) -> None:
    """Runs an edge node until it is interrupted."""
    from onceseen_edge import service

    service.serve(settings_from(models=models, **given))


def watch(
    camera: Location | int | None = None, models: Location | None = None, **given: Any
) -> Iterator[dict[str, object]]:
    """Classifies video, and yields an event whenever the answer changes."""
    settings = settings_from(camera=None if camera is None else str(camera), models=models, **given)
    if not settings.camera:
        raise OnceseenError("Name a camera: a video file, a webcam's number, or rtsp://...")
    require("video", "av")
    from onceseen_edge.video import watching

    with _advising_to_learn():
        yield from watching.watch(settings.camera.get_secret_value(), settings)


def export(
    out: Location | None = None,
    models: Location | None = None,
    *,
    triton: Location | None = None,
    precision: str | None = None,
    **given: Any,
) -> list[Path]:
    """Writes the model as one ONNX file, into a Triton repository, or both. Returns the files."""
    return export_files(settings_from(models=models, **given), out, triton, precision)[1]


def export_files(
    settings: TrainerSettings, out: Location | None, triton: Location | None, precision: str | None
) -> tuple[Manifest, list[Path]]:
    if not (out or triton):
        raise OnceseenError("Say where to write: --out model.onnx, or --triton FOLDER.")
    if out and Path(out).is_dir():
        raise OnceseenError(f"{out} is a folder. Give --out a file's name, or use --triton.")
    require("export", "onnx")
    from onceseen_trainer.service.export import as_one_file, write_triton_repository

    follower = loaded_follower(settings.model_copy(update={"device": "cpu", "threads": 1}))
    assert follower.model
    manifest = follower.model.manifest
    model = as_one_file(follower.store, manifest, precision)
    written = [write_triton_repository(model, manifest.labels, Path(triton))] if triton else []
    if out:
        write_atomically(Path(out), [model.SerializeToString()])
        written.append(Path(out))
    return manifest, written


def loaded_follower(settings: TrainerSettings) -> Follower:
    follower = Follower(settings, keep_copy=False)
    with _advising_to_learn():
        follower.refresh()
    return follower


@contextmanager
def _advising_to_learn() -> Iterator[None]:
    try:
        yield
    except NoModelError as error:
        raise OnceseenError(
            f"{error} Run 'onceseen learn FOLDER' first, or name a store with --models."
        ) from None
