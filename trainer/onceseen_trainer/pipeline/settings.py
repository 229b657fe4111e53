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
    """Whether a doubtful lesson is held back. If this is false, it is published with a warning."""
    harm_budget: float | None = Field(default=None, ge=0, le=1)
    """How much accuracy, from 0 to 1, one lesson may cost the earlier classes. By default it is
    0.15, or 1 for a method that trains a whole network and not only an adapter."""
    reject_budget: float = Field(default=0.05, ge=0, le=0.5)
    """The share of known things that may wrongly be called unknown, from 0 to 0.5. With 0, nothing
    is called unknown. For flaws, it is the share of good parts that may be called flawed. A home
    remembers it, and a home that finds objects starts with 0.01."""
    forgetting_budget: float = Field(default=0.1, ge=0, le=1)
    """The mean forgetting, from 0 to 1, above which Prometheus [raises an
    alert](runbook.md#onceseenforgettingoverbudget). It holds nothing back."""
    keep_versions: int = Field(default=10, ge=2, le=MAX_COUNT)
    """How many of the newest versions can be restored."""
    keep_seconds: Seconds = 3600
    """How long an older version stays in the store once it has been replaced."""
    undo_days: float = Field(default=90, ge=0, le=36_500)
    """How long a lesson [can be undone](lessons.md#how-long-a-lesson-can-be-undone). With 0, no
    lesson can be undone on its own."""
    max_classes: Count = 5000
    """How many classes a home may have. Photos of further classes are skipped. A home remembers
    it."""
    max_spool_bytes: int = Field(default=20_000_000_000, ge=1)
    """How many bytes of photos may wait in the spool. Past that, open lessons close and new photos
    wait in their stream. A home remembers it."""


class IntakeSettings(SettingsGroup):
    quiet_seconds: Seconds = 10
    """A lesson that has no name, or that has been sealed, [closes](records.md#when-a-lesson-closes)
    when no photo has come for this long."""
    seal_timeout_seconds: Seconds = 120
    """A named lesson whose seal has not come closes when no photo has come for this long."""
    gather_seconds: Seconds = 3600
    """The trainer gathers each camera's corrections into a lesson, and closes it when none has come
    for this long."""
    max_unnamed_images: Count = 1000
    """A lesson that has no name closes when it has this many photos."""
    max_batch_images: Count = 100_000
    """A named lesson that reaches this many photos is learned in parts."""
    max_open_batches: Count = 100
    """How many lessons may be open at once in each stream. Past this [limit](operating.md#limits),
    the stalest one is closed and learned."""
    max_attempts: Count = 5
    """How many times the trainer may die on one lesson or photo before it sets that aside."""


class TrainerSettings(Settings, KeptSettings, LearnerSettings, Policy, IntakeSettings):
    trainer: str | None = None
    """In place of `home`, [the address of a running
    trainer](api.md#the-command-line-from-another-machine)."""
    homes: Folder | None = None
    """In place of `home`, a folder that holds [a home for each
    model](chain.md#many-models-in-one-process)."""
    workers: str | None = None
    """The address of a [Ray cluster](chain.md#workers) on which to decode and embed photos."""
    publish_to: str | None = None
    """A folder or an `s3://` address that the trainer [also publishes to](deployment.md#stores). A
    home remembers it until it is given `none`."""
    console_token: Token | None = None
    """The token that opens the console and the teaching API. By default `token` opens them."""
    metrics_file: Folder | None = None
    """A file to which `train --once` writes its metrics as it ends, even if it fails."""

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
