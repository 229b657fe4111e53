"""The commands. Servers and the trainer are imported on use, so that the others start quickly."""

# Help lists the commands in this order.
from onceseen.commands import live, using, checking, lessons, correcting, upgrading  # noqa: I001
from onceseen.commands import chain, offline, classes, inbox, tokens
from onceseen.commands.app import app

__all__ = [
    "app",
    "chain",
    "checking",
    "classes",
    "correcting",
    "inbox",
    "lessons",
    "live",
    "offline",
    "tokens",
    "upgrading",
    "using",
]
