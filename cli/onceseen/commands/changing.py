"""Giving a home a command, and printing how it stands afterwards."""

from typer import Exit

from onceseen.api.operating import operations_for, status_of
from onceseen.output.tables import print_outcome, print_troubles
from onceseen.output.terminal import say
from onceseen_trainer.home.commands import Command
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.service.status import Status


def change(command: Command, settings: TrainerSettings) -> None:
    say(operations_for(settings).run(settings, command))
    (print_troubles if command.is_decision else print_outcome)(status_of(settings))


def exit_if_held(status: Status, before: set[int]) -> None:
    """A command answers for its own batches, and not for those that were held back before it."""
    if {held.id for held in status.held_batches} - before or "spool" in status.faults:
        raise Exit(1)
