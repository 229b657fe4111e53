"""From a file to the images that a home counts, for each task. Unlike the tasks themselves, these
need only the base install."""

from onceseen_protocol.boxes import Task
from onceseen_trainer.learners.settings import LearningSettings
from onceseen_trainer.pipeline.readers.parts import PartReader
from onceseen_trainer.pipeline.readers.photos import PhotoReader
from onceseen_trainer.pipeline.readers.scenes import SceneReader

_READERS: dict[Task, type[PhotoReader]] = {
    "classes": PhotoReader,
    "objects": SceneReader,
    "flaws": PartReader,
}


def reader_for(settings: LearningSettings) -> PhotoReader:
    return _READERS[settings.task](settings)
