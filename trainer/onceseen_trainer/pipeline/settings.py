"""The trainer's own settings, and loading every setting."""

from pathlib import Path

from pydantic import Field

from onceseen_protocol.configuration import read_settings, warn_of_unknown_variables
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.settings import (
    MAX_COUNT,
    Count,
    Folder,
    Seconds,
    Settings,
    SettingsGroup,
    Token,
)
from onceseen_trainer.learners.catalogue import KeptSettings
from onceseen_trainer.learners.settings import LearnerSettings

_PLACES = "home", "homes", "trainer"


class Policy(SettingsGroup):
    """A home remembers these as last given, so that a command that is run without the trainer's
    settings does not prune or judge by the defaults."""

    release_gate: bool = True
    # None leaves it to the method.
    harm_budget: float | None = Field(default=None, ge=0, le=1)
    reject_budget: float = Field(default=0.05, ge=0, le=0.5)
    forgetting_budget: float = Field(default=0.1, ge=0, le=1)
    keep_versions: int = Field(default=10, ge=2, le=MAX_COUNT)
    keep_seconds: Seconds = 3600
    undo_days: float = Field(default=90, ge=0, le=36_500)
    max_classes: Count = 5000
    max_spool_bytes: int = Field(default=20_000_000_000, ge=1)


class IntakeSettings(SettingsGroup):
    quiet_seconds: Seconds = 10
    seal_timeout_seconds: Seconds = 120
    gather_seconds: Seconds = 3600
    max_unnamed_images: Count = 1000
    max_batch_images: Count = 100_000
    max_open_batches: Count = 100
    max_attempts: Count = 5


class TrainerSettings(Settings, KeptSettings, LearnerSettings, Policy, IntakeSettings):
    trainer: str | None = None
    homes: Folder | None = None
    workers: str | None = None
    publish_to: str | None = None
    console_token: Token | None = None
    metrics_file: Folder | None = None

    @property
    def tokens_path(self) -> Path:
        return self.tokens_file or (self.homes or self.home) / "tokens.json"


def load_settings(config: str | Path | None = None, **flags: object) -> TrainerSettings:
    """Every command reads them all, since one file may serve a trainer and its nodes."""
    warn_of_unknown_variables(TrainerSettings)
    places = {name for name in _PLACES if flags.get(name) is not None}
    if len(places) > 1:
        raise OnceseenError("Give only one of --home, --homes and --trainer.")
    # Or a variable would send a command that names one place to another.
    others = dict.fromkeys({"homes", "trainer"} - places) if places else {}
    return read_settings(TrainerSettings, config, flags).model_copy(update=others)
