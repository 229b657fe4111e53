"""Running the command as a user does."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from types import SimpleNamespace
from unittest.mock import patch

import httpx
from prometheus_client.parser import text_string_to_metric_families

from onceseen_trainer.encoders import cache
from tests.support.forks import Fork, forker

ONCESEEN = [sys.executable, "-m", "onceseen"]
# Never a fork: for the tests of how the process ends.
UNFORKED = [sys.executable, "-c", "import onceseen.__main__"]
TOOLS = Path(__file__).parents[1] / "tools" / "bin"
os.environ["PATH"] += f":/usr/sbin:{TOOLS}"
_forkers = []


def environment(**settings):
    return os.environ | {f"ONCESEEN_{k.upper()}": str(value) for k, value in settings.items()}


@contextmanager
def forking():
    """Not for benchmarks, which measure a real start and its memory."""
    exporting = SimpleNamespace(run=lambda command, cwd, **_: _finish(command, cwd=cwd))
    with forker() as started, patch.object(cache, "subprocess", exporting):
        _forkers.append(started)
        yield
        _forkers.pop()


def _start(command, env, stdout, stderr, cwd=None):
    command, env = list(map(str, command)), env or os.environ
    if _forkers and _forkers[0].suits(command, env):
        return _forkers[0].start(command, env, Path(cwd or ".").absolute(), stdout, stderr)
    return subprocess.Popen(command, env=env, cwd=cwd, stdout=stdout, stderr=stderr)


def _finish(command, env=None, cwd=None):
    with TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        process = _start(command, env, stdout, stderr, cwd)
        try:
            code = process.wait()
        finally:
            process.kill()
        for output in (stdout, stderr):
            output.seek(0)
        return subprocess.CompletedProcess(command, code, stdout.read(), stderr.read())


def run(*arguments, succeeds=True, program=ONCESEEN, **settings):
    done = _finish([*program, *arguments], environment(**settings))
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode == 0) == succeeds, done.stderr
    return done


def error_line(*arguments, **settings):
    """A failed command's whole output, which must be one line on stderr."""
    done = run(*arguments, succeeds=False, **settings)
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line


def predictions(path, models, **options):
    """Without their ids, which always differ."""
    done = run("predict", path, "--models", models, "--json", **options)
    return [json.loads(line) | {"id": None} for line in done.stdout.splitlines()]


def wait_until(look, seconds=120, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Background:
    process: subprocess.Popen | Fork
    log: Path

    @property
    def output(self):
        return self.log.read_text()

    def wait_for(self, pattern, seconds=120):
        def look():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.output)
            assert match or not ended, self.output
            return match

        return wait_until(look, seconds)

    @property
    def url(self):
        return self.wait_for(r"(?:at|POST) (https?://127\.0\.0\.1:\d+)")[1]


@contextmanager
def background(command, log, env=None):
    with log.open("wb") as output:
        process = _start(command, env, output, output)
    try:
        yield Background(process, log)
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


@contextmanager
def server(*arguments, log, program=ONCESEEN, **settings):
    """`train` or `serve`, on a free port."""
    env = environment(**{"port": 0, "poll_seconds": 0.1} | settings)
    with background([*program, *arguments], log, env) as started:
        yield started
    assert "Traceback" not in started.output, started.output


def metrics(server):
    return samples(httpx.get(f"{server.url}/metrics", timeout=60).text)


def samples(scrape):
    """By name and label values."""
    families = text_string_to_metric_families(scrape)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def served_version(edge):
    return httpx.get(f"{edge.url}/v2/health/ready").json().get("version")
