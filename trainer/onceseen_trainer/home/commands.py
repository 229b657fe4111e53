"""The one table of commands. Whoever holds the home's lock carries them out, so they work on a
running trainer and with the broker down, and a topic's writers cannot give them."""

import getpass
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, Field

from onceseen_protocol.settings import Count
from onceseen_protocol.text import a_few, counted
from onceseen_trainer.home.database import Tables
from onceseen_trainer.home.state import Combination, Upgrade
from onceseen_trainer.learners.scores import Frozen

# These take effect at once.
Decision = Literal["accept", "discard", "retry", "rollback", "keep", "unkeep", "promote"]
Regrouping = Literal["rename", "merge", "forget"]
ClassEdit = Literal["set", "alias", "unalias", "pause", "resume"]
LessonEdit = Literal["undo", "relabel", "unlearn"]
# These take their turn among the batches and make a version, as a batch does. To recalibrate
# changes no class, and so leaves only the thresholds to be set anew.
Edit = Literal[Regrouping, ClassEdit, LessonEdit, "recalibrate", "upgrade", "combine"]

_COMMANDS_KEPT = 10_000


class Command(Frozen):
    # To name is to teach the images that come with the command.
    action: Decision | Edit | Literal["name"]
    # A batch's, a lesson's or a version's.
    number: Count | None = None
    name: str = ""
    # The class's new name, or its alias.
    into: str | None = None
    # The old and new labels of `relabel`, or the keys and values of `set`.
    pairs: dict[str, str] = Field(default_factory=dict)
    # Whether the versions that hold what is forgotten or unlearned go too.
    purge: bool = False
    upgrade: Upgrade | None = None
    combination: Combination | None = None
    # To undo all the lessons from one source, which are listed once the command is submitted.
    source: str = ""
    numbers: tuple[int, ...] = ()

    @property
    def lessons(self) -> tuple[int, ...]:
        """Of an edit, those that it changes."""
        return (self.number,) if self.number else self.numbers

    def __str__(self) -> str:
        if self.source:
            return f"undo {counted(len(self.numbers), 'lesson')} from {self.source}"
        if self.combination:
            return f"combine {a_few(self.combination.sites)}"
        if self.action in ("undo", "relabel"):
            pairs = ", ".join(f"{old} to {new}" for old, new in self.pairs.items())
            part = pairs or self.name
            return f"{self.action} {f'{part} in ' if part else ''}lesson {self.number}"
        if self.upgrade:
            return f"upgrade to {self.upgrade.encoder.name}"
        if self.action == "set":
            return f"change the metadata of {self.name}"
        joint = self.into and {"rename": "to", "merge": "into"}.get(self.action, "as")
        words = self.action, self.number, self.name, joint, self.into
        return " ".join(str(word) for word in words if word)

    @property
    def is_decision(self) -> bool:
        return self.action in get_args(Decision)

    @property
    def regroups(self) -> bool:
        return self.action in get_args(Regrouping)

    def renamed(self, label: str) -> str | None:
        """What the label is afterwards, within the lesson if the command names one."""
        if self.action == "undo":
            return label if self.name and label != self.name else None
        if self.action == "relabel":
            return self.pairs.get(label, label)
        return self.into if label == self.name else label


class CommandImage(NamedTuple):
    hash: bytes
    source: str
    # A sighting's file, cut to the home's `crop` already. Or the pixels of a photo to unlearn, or
    # all the embeddings for an upgrade. A box to unlearn has its place as its source, and no pixels
    # if they are those of the one before.
    image: bytes


class Giver(NamedTuple):
    # A token's name, or a user's.
    name: str
    # The same for a request to the API and for its repeats.
    request: str | None = None


def local_user() -> Giver:
    # A container's user may have no name.
    with suppress(KeyError, OSError):
        return Giver(f"user:{getpass.getuser()}")
    return Giver("user:unknown")


class Answer(NamedTuple):
    text: str | None
    refused: bool
    done: bool


class Given(BaseModel):
    """A line of the log of commands. Those of an earlier release have no author and no time."""

    id: int
    command: str
    author: str | None
    given_at: datetime | None


class Commands(Tables):
    def add(
        self, command: Command, answer: str | None, images: Iterable[CommandImage], giver: Giver
    ) -> int:
        database = self._database
        newest = database.value("SELECT seq FROM sqlite_sequence WHERE name = 'batches'") or 0
        query = "INSERT INTO commands (command, answer, newest_batch, given_at, author, request)"
        row = command.model_dump_json(), answer, newest, time.time(), *giver
        number = database.run(f"{query} VALUES (?, ?, ?, ?, ?, ?)", *row).lastrowid or 0
        query = "INSERT INTO command_images VALUES (?, ?, ?, zeroblob(4096), ?)"
        database.run_each(query, ((number, *image) for image in images))
        database.run("DELETE FROM commands WHERE done AND id < ?", number - _COMMANDS_KEPT)
        return number

    def pending(self) -> dict[int, Command]:
        rows = "FROM commands WHERE NOT done ORDER BY id"
        with self._database.transaction(write=False):
            commands = self._database.parsed(Command, f"SELECT command {rows}")
            return dict(zip(self._database.column(f"SELECT id {rows}"), commands, strict=True))

    def repeated(self, giver: Giver) -> int | None:
        """The command that this request gave before."""
        query = "SELECT id FROM commands WHERE author = ? AND request = ? AND NOT refused"
        return self._database.value(query, *giver) if giver.request else None

    def log(self, after: int, most: int) -> list[Given]:
        rows = self._database.rows(
            "SELECT * FROM commands WHERE id > ? ORDER BY id LIMIT ?", after, most
        )
        return [
            Given(**{**row, "command": str(self._database.parse(Command, row["command"]))})
            for row in rows
        ]

    def note_outcome(self, number: int, batch: int | None, version: int | None) -> None:
        query = "UPDATE commands SET batch = ?, version = ? WHERE id = ?"
        self._database.run(query, batch, version, number)

    def outcome(self, number: int) -> tuple[int | None, int | None]:
        """The batch that it made or let go on, and the version that a decision left."""
        (row,) = self._database.rows("SELECT batch, version FROM commands WHERE id = ?", number)
        return tuple(row)

    def images(self, number: int) -> list[CommandImage]:
        query = "SELECT hash, source, image FROM command_images WHERE command = ? ORDER BY rowid"
        return [CommandImage(*row) for row in self._database.rows(query, number)]

    def finish(self, number: int, answer: str | None, refused: bool = False) -> None:
        changes = "answer = coalesce(?, answer), refused = ?, done = 1, newest_batch = max("
        changes += "newest_batch, coalesce((SELECT max(id) FROM batches), 0))"
        self._database.run(f"UPDATE commands SET {changes} WHERE id = ?", answer, refused, number)
        # The log needs only its sites, and the rest is large.
        slim = """json_replace(command, '$.combination.base', json('{}'),
            '$.combination.lessons', json('[]'), '$.combination.classes', json('[]'))"""
        self._database.run(f"UPDATE commands SET command = {slim} WHERE id = ?", number)
        self._database.run("DELETE FROM command_images WHERE command = ?", number)

    def answer(self, number: int) -> Answer:
        query = "SELECT answer, refused, done FROM commands WHERE id = ?"
        rows = self._database.rows(query, number)
        return Answer(*rows[0]) if rows else Answer("That command was taken back.", True, True)

    def withdraw(self, number: int) -> None:
        """Unless it has taken effect, or has been promised."""
        self._database.run("DELETE FROM commands WHERE id = ? AND answer IS NULL", number)

    def await_answer(self, number: int, typed: Command | None) -> None:
        """Until it is called with None, the same command given again is taken for this one."""
        text = typed and typed.model_dump_json()
        self._database.run("UPDATE commands SET typed = ? WHERE id = ?", text, number)

    def cut_off(self, typed: Command) -> int | None:
        """The same command, if its giver never had the answer. Once a later batch has made a
        version, the command may mean that instead."""
        query = "SELECT id FROM commands WHERE typed = ? AND NOT refused AND (NOT done OR"
        query += " NOT EXISTS (SELECT 1 FROM updates WHERE batch > newest_batch))"
        number: int | None = self._database.value(query, typed.model_dump_json())
        return number
