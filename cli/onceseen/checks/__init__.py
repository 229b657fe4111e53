"""Checking a machine and its connections, with the settings that a server would get."""

import sqlite3
from collections.abc import Iterator

from onceseen.checks import connections, jetson, machine
from onceseen.checks.finding import Finding
from onceseen_protocol.errors import OnceseenError
from onceseen_trainer.pipeline.settings import TrainerSettings

_CHECKS = {
    "versions": machine.versions,
    "gpu": jetson.gpu_access,
    "device": machine.device,
    "providers": machine.onnx_providers,
    "disk": machine.disk,
    "home": machine.home,
    "server": connections.server,
    "trainer": connections.trainer,
    "stream": connections.stream,
    "unknowns": connections.unknowns,
    "store": connections.store,
    "publishing": connections.publishing,
}


def examine(settings: TrainerSettings) -> Iterator[tuple[str, Finding]]:
    for name, check in _CHECKS.items():
        try:
            for finding in check(settings):
                yield name, finding
        except OnceseenError as error:
            yield name, Finding.of_error(str(error))
        except (OSError, sqlite3.Error) as error:
            yield name, Finding("fail", f"{error}.", "Run this as the user that runs Onceseen.")
