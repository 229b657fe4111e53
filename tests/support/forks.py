"""Starting `python -m MODULE` as a fork of a process that has already done the imports.

Importing takes most commands longer than their work. A fork is still a process of its own, with its
own arguments, settings, folder, output, signals and exit status.
"""

import atexit
import gc
import importlib
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

# What every command imports first, and libraries. The rest of our own code loads as it always does.
_IMPORTS = ["onceseen.main", "av", "fastapi", "prometheus_client", "uvicorn", "onnx", "onnxruntime"]
_IMPORTS += ["torch", "timm", "onnxscript.optimizer", "torch.onnx._internal.exporter._compat"]
_IMPORTS += ["matplotlib.figure", "sklearn.datasets", "sklearn.linear_model"]


class Fork:
    """As much of Popen as the tests use."""

    def __init__(self, line):
        self._line, self.pid, self.returncode = line, line.recv(), None

    def poll(self, seconds=0):
        if self.returncode is None and self._line.poll(seconds):
            with self._line:
                self.returncode = self._line.recv()
        return self.returncode

    def wait(self, seconds=None):
        if self.poll(seconds) is None:
            raise subprocess.TimeoutExpired("onceseen", seconds)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


class Forker:
    def __init__(self, requests):
        self._requests, self._environment = requests, _read_by_imports(os.environ)

    def suits(self, command, env):
        is_ours = command[:2] == [sys.executable, "-m"] and command[2].startswith("onceseen")
        return is_ours and _read_by_imports(env) == self._environment

    def start(self, command, env, cwd, stdout, stderr):
        line, other_end = Pipe()
        with other_end:
            files = [file.fileno() for file in (other_end, stdout, stderr)]
            socket.send_fds(self._requests, [b"."], files)
        line.send((command[2:], dict(env), cwd))
        return Fork(line)


def _read_by_imports(environment):
    """Our settings are read later, and the other variables are set by the tests' own libraries."""
    others = "ONCESEEN_", "PYTEST_", "KMP_", "TORCHINDUCTOR_"
    return {name: value for name, value in environment.items() if not name.startswith(others)}


@contextmanager
def forker():
    ours, theirs = socket.socketpair()
    command, root = [sys.executable, "-m", __name__], Path(__file__).parents[2]
    with subprocess.Popen(command, stdin=theirs, stdout=subprocess.DEVNULL, cwd=root), ours:
        theirs.close()
        yield Forker(ours)


def _next_request():
    """Returns only in a fork, once for each request."""
    requests = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with requests:
        while files := socket.recv_fds(requests, 1, 3)[1]:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return files
            for file in files:
                os.close(file)
    os._exit(0)


def _become_the_command(line, stdout, stderr):
    with Connection(line) as test:
        (module, *arguments), environment, folder = test.recv()
        # Only a parent can learn how a process ended.
        if pid := os.fork():
            with suppress(OSError):
                test.send(pid)
                test.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
    for number, file in enumerate([os.open(os.devnull, os.O_RDONLY), stdout, stderr]):
        os.dup2(file, number)
        os.close(file)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.path[0], sys.argv[1:] = str(folder), arguments
    _run_and_exit(module)


def _run_and_exit(module):
    """As Python does, short of taking the modules apart, which takes torch a second."""
    code = 0
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        code = stop.code or 0
    except BaseException:
        traceback.print_exc()
        code = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    for name in _IMPORTS:
        with suppress(ImportError):
            importlib.import_module(name)
    # Or each fork's collector would copy every page.
    gc.freeze()
    gc.set_threshold(20_000)
    _become_the_command(*_next_request())
