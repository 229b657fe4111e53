"""Every task, by its name."""

from onceseen_protocol.boxes import Task
from onceseen_trainer.pipeline.tasks.classes import Classes
from onceseen_trainer.pipeline.tasks.flaws import Flaws
from onceseen_trainer.pipeline.tasks.objects import Objects

TASKS: dict[Task, Classes] = {"classes": Classes(), "objects": Objects(), "flaws": Flaws()}
