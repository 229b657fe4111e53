"""The Compose file's services as plain processes: loopback for its network, folders for its
volumes, and seconds for its minutes."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.broker import JAVA
from tests.support.images import ROOT, Image
from tests.support.processes import background, free_port, wait_until

DEPLOY = ROOT / "deploy"
_PORTS = "8000", "8001", "9090", "9092", "9093", "19092", "29093"
_HOST = r"(?:\b(?:kafka|trainer|edge|prometheus|alertmanager|0\.0\.0\.0)|(?<=://))(?=:\d)"


def resolved(*overrides, **variables):
    files = [f"--file={DEPLOY / name}" for name in ("compose.yaml", *overrides)]
    command = ["docker-compose", *files, "--env-file", os.devnull, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


class Stack:
    def __init__(self, project, folder):
        """A service runs from its image's own install if that is in its folder."""
        self._project, self._folder = project, folder
        self.ports = {port: str(free_port()) for port in _PORTS}
        self.running = {}

    def url(self, service):
        (port,) = self._project["services"][service]["ports"]
        return f"http://127.0.0.1:{self.ports[str(port['target'])]}"

    @contextmanager
    def up(self, *names):
        with ExitStack() as stack:
            for name in names:
                needed = self._project["services"][name].get("depends_on", [])
                wait_until(lambda needed=needed: all(map(self.is_healthy, needed)))
                command, environment = self._prepare(name)
                started = background(command, self._folder / f"{name}.log", environment)
                self.running[name] = stack.enter_context(started)
            wait_until(lambda: all(map(self.is_healthy, names)))
            yield self

    def is_healthy(self, name):
        assert self.running[name].process.poll() is None, self.running[name].output
        _, *check = self._project["services"][name]["healthcheck"]["test"]
        command = [self._local(name, word) for word in check]
        return not subprocess.run(
            command, env=self._environment(name), capture_output=True
        ).returncode

    def _local(self, name, text):
        service = self._project["services"][name]
        text = re.sub(_HOST, "127.0.0.1", text).replace("0.0.0.0", "127.0.0.1")
        text = re.sub(rf"\b({'|'.join(_PORTS)})\b", lambda port: self.ports[port[0]], text)
        text = re.sub(r"(for:|_interval:|offset) \d+[smh]", r"\1 1s", text)
        targets = "|".join(
            each["target"] for each in service["volumes"] + service.get("configs", [])
        )
        return re.sub(rf"(?<![\w/])({targets})", rf"{self._folder / name}\1", text)

    def _environment(self, name):
        service = self._project["services"][name]
        given = service.get("environment", {})
        if build := service.get("build"):
            given = Image.read(ROOT / build["dockerfile"], self._folder / name).environment | given
        local = {key: self._local(name, value) for key, value in given.items() if key != "PATH"}
        programs = self._folder / name / "opt" / "onceseen" / "bin", Path(sys.executable).parent
        return os.environ | local | {"PATH": ":".join([*map(str, programs), os.environ["PATH"]])}

    def _prepare(self, name):
        service, root = self._project["services"][name], self._folder / name
        for volume in service["volumes"]:
            (target := root / volume["target"][1:]).mkdir(parents=True, exist_ok=True)
            for file in Path(volume["source"]).iterdir() if volume["type"] == "bind" else ():
                (target / file.name).write_text(self._local(name, file.read_text()))
        for config in service.get("configs", []):
            (target := root / config["target"][1:]).parent.mkdir(parents=True, exist_ok=True)
            target.write_text(self._project["configs"][config["source"]]["content"])
        environment = self._environment(name)
        if name == "kafka":
            return _formatted_kafka(root / "server.properties", environment), environment
        others = {"prometheus": "prometheus", "alertmanager": "prometheus-alertmanager"}
        program = others.get(name, "onceseen")
        return [program, *(self._local(name, word) for word in service["command"])], environment


def _formatted_kafka(file, environment):
    """As the image does: KAFKA_NODE_ID becomes node.id."""
    given = {key[6:]: value for key, value in environment.items() if key.startswith("KAFKA_")}
    heap = given.pop("HEAP_OPTS")
    file.write_text("".join(f"{key.lower().replace('_', '.')}={given[key]}\n" for key in given))
    formatting = ["kafka.tools.StorageTool", "format", "-t", "b25jZXNlZW4tY2x1c3Rlcg", "-c", file]
    subprocess.run([*JAVA, *formatting], check=True, capture_output=True)
    return [*JAVA, heap, "kafka.Kafka", file]
