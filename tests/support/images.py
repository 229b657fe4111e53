"""Following a Dockerfile with no container engine, in a folder that stands for its root."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parents[2]
_PATHS = re.compile(r"(?<![\w}])/(source|opt/onceseen|var/lib/onceseen)")
# These would change this machine.
_LEFT_OUT = "apt-get", "useradd"


@dataclass
class Image:
    root: Path
    lines: list[tuple[str, str]] = field(default_factory=list)

    @classmethod
    def read(cls, dockerfile, root):
        text = _PATHS.sub(rf"{root}/\1", Path(dockerfile).read_text().replace("\\\n", ""))
        return cls(root, re.findall(r"^([A-Z]+) (.*)", text, re.M))

    def all(self, instruction):
        return [rest for word, rest in self.lines if word == instruction]

    @property
    def environment(self):
        pairs = (pair.split("=") for line in self.all("ENV") for pair in line.split())
        return {name: os.path.expandvars(value) for name, value in pairs}

    def copy_context(self):
        source = self.root / "source"
        source.mkdir(parents=True)
        for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M):
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
        return source

    def install(self, python_folder, **arguments):
        given = {"PATH": f"{python_folder}:{os.environ['PATH']}", "PYTHONPATH": ""} | arguments
        # Compiling every module would take longer than the rest.
        given["PIP_NO_COMPILE"] = "0"
        for step in self.all("RUN"):
            if not step.startswith(_LEFT_OUT):
                subprocess.run(["sh", "-c", step], check=True, env=os.environ | given)
        return self.root / "opt" / "onceseen" / "bin"
