"""Choosing between a home on this machine and a trainer's address."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Protocol

from onceseen_protocol.datasets import DataSet
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.tokens import Grant, Token
from onceseen_trainer.home.commands import Command
from onceseen_trainer.home.inbox import Group
from onceseen_trainer.home.lessons import LessonStatus
from onceseen_trainer.home.state import Update
from onceseen_trainer.learners.settings import LearningSettings
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.service import operations, remote
from onceseen_trainer.service.status import Status


class Operations(Protocol):
    def status(self, settings: TrainerSettings) -> Status: ...
    def held(self, settings: TrainerSettings) -> set[int]: ...
    def lessons(self, settings: TrainerSettings) -> list[LessonStatus]: ...
    def learning_of(self, settings: TrainerSettings) -> LearningSettings: ...
    def learn(
        self, settings: TrainerSettings, data: DataSet, classes_per_batch: int | None, correct: bool
    ) -> None: ...
    def run(self, settings: TrainerSettings, command: Command) -> str: ...
    def unlearn(self, settings: TrainerSettings, paths: Sequence[Path], purge: bool) -> str: ...
    def upgrade(self, settings: TrainerSettings, paths: Sequence[Path]) -> Update: ...
    def combine(self, settings: TrainerSettings, sources: Sequence[str]) -> str: ...
    def groups(self, settings: TrainerSettings) -> list[Group]: ...
    def sighting_images(
        self, settings: TrainerSettings, sightings: Collection[int]
    ) -> dict[int, bytes]: ...
    def decide(
        self,
        settings: TrainerSettings,
        choose: Callable[[list[Group]], Collection[int]],
        name: str | None,
    ) -> str: ...
    def tokens(self, settings: TrainerSettings) -> list[Token]: ...
    def create_token(self, settings: TrainerSettings, grant: Grant) -> str: ...
    def revoke_token(self, settings: TrainerSettings, name: str) -> None: ...


def operations_for(settings: TrainerSettings) -> Operations:
    if settings.trainer:
        return remote
    if settings.home.parts[:1] in (("http:",), ("https:",)):
        raise OnceseenError("--home is a folder. Give a trainer's address with --trainer.")
    return operations


def status_of(settings: TrainerSettings) -> Status:
    return operations_for(settings).status(settings)
