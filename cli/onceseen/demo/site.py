"""A real trainer and a real node, as child processes in a temporary folder."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import httpx

from onceseen_protocol.configuration import PREFIX
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.sending import Outgoing, send_batches
from onceseen_protocol.streams.folder import FolderStream
from onceseen_trainer.home.commands import Command
from onceseen_trainer.home.home import Home
from onceseen_trainer.pipeline.intake.turns import has_work
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.service import operations
from onceseen_trainer.service.status import Status, read_status

Found = TypeVar("Found")

# No person is there to accept a lesson, and the photos come faster than from any camera.
_SETTINGS = {"release_gate": "false", "captures_per_minute": "600", "poll_seconds": "0.2"}
_SECONDS_FOR_ANY, _SECONDS_FOR_MORE = 20, 3


@dataclass(frozen=True)
class Site:
    home: Home
    settings: TrainerSettings
    client: httpx.Client
    # The processes, by the files that they write their logs to.
    children: dict[Path, "subprocess.Popen[bytes]"]
    console: str
    node: str

    def wait_for(self, look: Callable[[], Found | None]) -> Found:
        return _wait_for(look, self.children)

    def teach(self, lesson: Sequence[Outgoing]) -> Status:
        with closing(FolderStream(self.home.queue_folder, create="queue")) as queue:
            send_batches(queue, [lesson], self.settings)
        return self._once_served()

    def newest_lesson(self) -> int:
        return operations.lessons(self._of_home)[-1].id

    def undo(self, lesson: int) -> None:
        operations.run(self._of_home, Command(action="undo", number=lesson), waits=False)
        self._once_served()

    def sightings(self) -> set[int]:
        return {number for group in self.home.inbox.groups() for number in group.sightings}

    def wait_for_sightings(self, earlier: set[int], expected: int) -> None:
        self._wait_for_count(lambda: len(self.sightings() - earlier), expected)

    def largest_new_group(self, earlier: set[int], expected: int) -> list[int]:
        def groups() -> list[list[int]]:
            found = self.home.inbox.groups()
            return [sorted(set(each.sightings) - earlier) for each in found if each.number]

        self._wait_for_count(lambda: sum(map(len, groups())), expected)
        return max(groups(), key=len, default=[])

    def name(self, sightings: list[int], name: str) -> None:
        operations.decide(self._of_home, lambda _: sightings, name, waits=False)
        self._once_served()

    def ask(self, photo: bytes) -> dict[str, Any]:
        return dict(self.client.post(f"{self.node}/predict", content=photo).json())

    def answer_to(self, photo: bytes) -> str:
        answer = self.ask(photo)
        return str(answer.get("error") or ("unknown" if answer["unknown"] else answer["label"]))

    @property
    def _of_home(self) -> TrainerSettings:
        return TrainerSettings(home=self.home.path)

    def _wait_for_count(self, count: Callable[[], int], expected: int) -> None:
        """Some may never come, since a node leaves out repeats and a photo may fit no group."""
        last, changed_at = 0, time.monotonic()

        def has_settled() -> bool:
            nonlocal last, changed_at
            if (now := count()) != last:
                last, changed_at = now, time.monotonic()
            patience = _SECONDS_FOR_MORE if now else _SECONDS_FOR_ANY
            return now >= expected or time.monotonic() > changed_at + patience

        self.wait_for(has_settled)

    def _once_served(self) -> Status:
        self.wait_for(lambda: not has_work(self.home) and self.home.is_published())
        if version := (status := read_status(self.home.path)).version:
            health = f"{self.node}/v2/health/ready"
            self.wait_for(lambda: self.client.get(health).json().get("version") == version)
        return status


@contextmanager
def running_site(scratch: Path, settings: TrainerSettings) -> Iterator[Site]:
    children: dict[Path, subprocess.Popen[bytes]] = {}
    with ExitStack() as stack:

        def start(name: str, arguments: list[str], cache_dir: Path) -> str:
            """Gives its address."""
            arguments += ["--unknowns", str(scratch / "unknowns")]
            output = scratch / f"{name}.log"
            children[output] = stack.enter_context(_child(output, arguments, cache_dir))
            address = re.compile(r"http://[\d.]+:\d+")
            return _wait_for(lambda: address.search(_text_of(output)), children)[0]

        home = stack.enter_context(Home(scratch / "home", create=True))
        learning = ["--home", str(home.path), "--encoder", settings.encoder]
        learning += ["--preset", settings.preset]
        console = start("trainer", ["train", *learning], settings.cache_dir)
        node = start("node", ["serve", "--models", console], scratch / "cache")
        client = stack.enter_context(httpx.Client(timeout=60, trust_env=False))
        try:
            yield Site(home, settings, client, children, console, node)
        except httpx.TransportError as error:
            raise OnceseenError(f"The demo's node does not answer: {error}") from error


def _wait_for(
    look: Callable[[], Found | None], children: dict[Path, "subprocess.Popen[bytes]"]
) -> Found:
    while not (found := look()):
        for output, process in children.items():
            if process.poll() is not None:
                last_line = _text_of(output).strip().rpartition("\n")[2]
                raise OnceseenError(f"The demo's {output.stem} stopped. It last said: {last_line}")
        time.sleep(0.1)
    return found


def _text_of(output: Path) -> str:
    return output.read_text(errors="replace")


@contextmanager
def _child(
    output: Path, arguments: list[str], cache_dir: Path
) -> Iterator["subprocess.Popen[bytes]"]:
    # The user's own stream, home or address must not reach the demo.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
    for name, value in (_SETTINGS | {"cache_dir": str(cache_dir)}).items():
        environment[PREFIX + name.upper()] = value
    command = [sys.executable, "-m", "onceseen", *arguments, "--port", "0"]
    with (
        output.open("wb") as file,
        subprocess.Popen(command, stdout=file, stderr=file, env=environment) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()
            # After Ctrl-C, Popen would not wait, and the folder would be deleted under the child.
            process.wait()
