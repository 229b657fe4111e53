"""Measuring and checking. A live system stays as it is."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onceseen.api.arguments import Label, Location, paths_in, reading, settings_from
from onceseen.api.using import loaded_follower
from onceseen_protocol.boxes import GOOD
from onceseen_protocol.datasets import Choices
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.extras import require_trainer
from onceseen_protocol.progress import log
from onceseen_protocol.provisional import provisional_stream
from onceseen_protocol.streams import open_history, recorder

if TYPE_CHECKING:
    from onceseen_trainer.report.results import Run
    from onceseen_trainer.service.scoring import Evaluation


def evaluate(
    folder: Location,
    models: Location | None = None,
    *,
    label: Label | None = None,
    split: str | None = None,
    layout: str | None = None,
    class_level: int | None = None,
    label_column: str | None = None,
    **given: Any,
) -> "Evaluation":
    """Scores the newest model on labelled photos, and learns nothing."""
    from onceseen_trainer.service import scoring

    settings = settings_from(models=models, **given)
    follower = loaded_follower(settings.model_copy(update={"threads": 1}))
    assert follower.model
    manifest, given_as = follower.model.manifest, (layout, class_level, label_column)
    with reading(folder, label, split, *given_as, manifest.task, manifest.good or GOOD) as data:
        examples = data.examples if split else scoring.test_part(data, Path(folder))
        return scoring.evaluate(follower.model, follower.store, data, examples, settings.threads)


def record(
    stream: Location | None,
    to: Location,
    *,
    start: int | str | None = None,
    end: int | str | None = None,
    follow: bool = False,
    **given: Any,
) -> recorder.Recorded:
    """Copies a stream for replay, from and to an offset or a time."""
    settings = settings_from(stream=stream, **given)
    if not settings.stream:
        raise OnceseenError("Name a stream with --from: kafka://host:port/topic, or a folder.")
    first, last = (
        recorder.parse_bound(None if bound is None else str(bound), flag)
        for flag, bound in {"--start": start, "--end": end}.items()
    )
    folder = recorder.parse_destination(str(to))
    with closing(open_history(settings.stream, settings)) as history, provisional_stream(folder):
        log.warning(
            "A recording holds the images themselves, and Onceseen never deletes it. "
            "Guard %s as you would the photos.",
            folder,
        )
        return recorder.record(history, folder, first, last, follow)


def replay(
    source: Location,
    out: Location,
    *,
    method: str | Sequence[str] | None = None,
    seed: int | str | Sequence[int | str] | None = None,
    tasks: int | None = None,
    base: int | None = None,
    order: Location | None = None,
    images_per_class: int | None = None,
    test_images_per_class: int | None = None,
    layout: str | None = None,
    class_level: int | None = None,
    label_column: str | None = None,
    **given: Any,
) -> "list[Run]":
    """Compares methods offline, with one run for each method and seed."""
    settings = settings_from(**given)
    if method:
        settings = settings.model_copy(update={"method": _joined(method)})
    require_trainer()
    from onceseen_trainer.replay import driver
    from onceseen_trainer.replay.tasks import Cutting, parse_seeds

    for name, least, value in [
        *(("tasks", 1, tasks), ("base", 0, base), ("images_per_class", 1, images_per_class)),
        ("test_images_per_class", 1, test_images_per_class),
    ]:
        if value is not None and value < least:
            raise OnceseenError(f"{name} must be at least {least}.")
    order = None if order is None else str(order)
    cutting = Cutting(tasks, base, order, images_per_class, test_images_per_class)
    choices = Choices(
        None,
        None,
        layout and layout.lower(),
        class_level,
        label_column,
        settings.task,
        settings.good,
    )
    seeds = parse_seeds(_joined(settings.seed if seed is None else seed))
    return driver.replay(str(source), Path(out).expanduser(), cutting, seeds, settings, choices)


def report(results: Location | Iterable[Location], out: Location) -> "list[Run]":
    """Joins earlier replays into one report."""
    require_trainer()
    from onceseen_trainer.report.page import write_report
    from onceseen_trainer.report.results import check_room, join_results

    runs, folder = join_results(paths_in(results)), Path(out).expanduser()
    check_room(folder, {run.key for run in runs})
    write_report(folder, runs)
    return runs


def doctor(**given: Any) -> list[dict[str, str | None]]:
    """Checks this machine and its connections. Each has `check`, `result`, `detail` and `fix`."""
    from onceseen.checks import examine

    return [{"check": name, **asdict(found)} for name, found in examine(settings_from(**given))]


def _joined(values: int | str | Sequence[int | str]) -> str:
    return str(values) if isinstance(values, int | str) else ",".join(map(str, values))
