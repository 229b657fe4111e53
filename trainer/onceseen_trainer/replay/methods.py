"""The methods of a replay, each with the settings that it will really use."""

import sys

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.progress import log
from onceseen_protocol.settings import MAX_COUNT
from onceseen_trainer.encoders.devices import uses_gpu
from onceseen_trainer.learners.catalogue import METHODS, method_for
from onceseen_trainer.pipeline.intake.preview import preview
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.pipeline.setup import check_settings
from onceseen_trainer.replay.source import Source
from onceseen_trainer.report.results import RunSettings

DEFAULT_METHODS = "prototype,nearest-mean,linear"

_OF_STREAMS = {"probe_images", "quiet_seconds", "seal_timeout_seconds"}
_OF_STREAMS |= {"max_unnamed_images", "max_batch_images"}


def one_per_method(settings: TrainerSettings) -> list[TrainerSettings]:
    compares = settings.task == "classes" and "method" not in settings.model_fields_set
    text = DEFAULT_METHODS if compares else settings.method
    names = list(dict.fromkeys(text.replace(",", " ").split())) or [text]
    compared = [settings.model_copy(update={"method": name}) for name in names]
    for each in compared:
        if warning := check_settings(None, each):
            log.warning("%s", warning)
    return compared


def suited_to(source: Source, seed: int, settings: TrainerSettings) -> TrainerSettings:
    method, sizes = method_for(settings), source.experiment.task_sizes
    feed = source.feed_for_seed(seed)
    if not (start := method.start(settings, lambda: preview([feed], None, settings.pixel_range))):
        raise OnceseenError(f"{source.experiment.source} holds no image that can be read.")
    if sizes and sizes[0] < 2 and not start.encoder:
        raise OnceseenError(
            f"{'--adapt' if settings.adapt else settings.method} needs two classes in its first "
            "task. Give --base 2, or fewer --tasks."
        )
    # Nothing rolls a replay back or downloads from it.
    changes = start.chosen | {"keep_versions": 1, "keep_seconds": 0, "undo_days": 0}
    if sizes:
        # Every test image counts, and a task is one batch however large it is.
        changes |= dict.fromkeys(["probe_images", "max_batch_images", "max_classes"], MAX_COUNT)
        changes["max_spool_bytes"] = sys.maxsize
    return settings.model_copy(update=changes)


def in_groups(compared: list[TrainerSettings]) -> list[list[TrainerSettings]]:
    """Methods that share their embeddings run together. The others run alone."""
    sharing = [each for each in compared if method_for(each).shares_embeddings]
    return ([sharing] if sharing else []) + [[each] for each in compared if each not in sharing]


def shaping(settings: TrainerSettings, is_stream: bool) -> RunSettings:
    """Only what can change this method's figures, so that equal runs are seen to be equal."""
    method = method_for(settings)
    foreign = {name for each in METHODS.values() for name in each.switches} - {*method.switches}
    given = settings.model_dump(include={"reject_budget", "pixel_range"}, exclude_defaults=True)
    names = {*given, *(_OF_STREAMS if is_stream else ())}
    # A GPU trains for longer, and embeds with other weights.
    place = {"device": "cuda"} if uses_gpu(settings.device) else {}
    return (
        method.shaping(settings, foreign) | settings.model_dump(mode="json", include=names) | place
    )
