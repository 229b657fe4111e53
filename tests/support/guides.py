"""Following a guide as its reader does, with all its machines on loopback."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

from tests.support.manual import page
from tests.support.processes import free_port, run, server

_READY = {"train": "Waiting for images", "serve": "Serving version"}


class Reader(ExitStack):
    def __init__(self):
        super().__init__()
        self._ports = {"train": free_port(), "serve": free_port()}
        self.places = {"0.0.0.0": "127.0.0.1"}
        self.places["trainer:8001"] = f"127.0.0.1:{self._ports['train']}"
        self.places["127.0.0.1:8000"] = f"127.0.0.1:{self._ports['serve']}"
        self._terminals = {name: self.enter_context(ExitStack()) for name in _READY}
        self._settings = {}

    def follow(self, guide):
        """Gives what each command printed. Lines of plain shell that follow each other are one."""
        printed = []
        for block in re.findall(r"```sh\n(.*?)```", page(guide), re.S):
            for written, real in self.places.items():
                block = block.replace(written, real)
            for kind, lines in groupby(block.splitlines(), self._kind_of):
                printed += kind(list(lines))
        return printed

    def _kind_of(self, line):
        kinds = {"onceseen": self._onceseen, "export": self._export, "pip": self._pip}
        return kinds.get(line.split()[0], self._shell)

    def _onceseen(self, lines):
        for line in lines:
            command, _, file = line.partition(" > ")
            _, name, *arguments = shlex.split(command)
            if name in _READY and "--once" not in arguments:
                self._start(name, arguments)
                continue
            yield (output := run(name, *arguments, **self._settings).stdout)
            if file:
                Path(file).write_text(output)

    def _start(self, name, arguments):
        """In a terminal of its own, which has nothing but what its own block exported."""
        self._terminals[name].close()
        settings = self._settings | {"port": self._ports[name]}
        started = server(name, *arguments, log=Path(f"{name}.log"), **settings)
        self._terminals[name].enter_context(started).wait_for(_READY[name])
        self._settings = {}

    def _export(self, lines):
        for line in lines:
            name, _, value = line.removeprefix("export ONCESEEN_").partition("=")
            self._settings[name.lower()] = self._shell([f"printf %s {value}"])[0]
        return []

    def _pip(self, lines):
        """Into a folder of its own. The tests' environment has all but the local package."""
        (package,) = re.findall(r"\./\S+", *lines)
        uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--system-certs"]
        subprocess.run([*uv, "--no-deps", "--target", ".", package], check=True)
        return []

    def _shell(self, lines):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "PYTHONPATH": "."}
        output = subprocess.check_output(["sh", "-ec", "\n".join(lines)], env=env, text=True)
        assert '"error"' not in output
        return [output]
