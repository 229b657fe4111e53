"""The commands. Servers and the trainer are imported on use, so that the others start quickly."""

from onceseen.commands import live, offline
from onceseen.commands.app import app

__all__ = ["app", "live", "offline"]
