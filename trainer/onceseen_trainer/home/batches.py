"""The batches that are not committed yet."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import datetime, timezone

from pydantic import BaseModel

from onceseen_protocol.streams.interface import Positions
from onceseen_protocol.text import printable
from onceseen_trainer.home.commands import Command
from onceseen_trainer.home.database import Tables
from onceseen_trainer.home.state import Candidate, Update

UNNAMED = ""
# Stands for the stream of a batch that a command made.
OPERATOR = "operator"
FEEDBACK = "feedback"
_REASONS_SHOWN = 10


@dataclass
class WaitingBatch:
    id: int
    stream: str
    name: str
    # Its records so far, and those that its seal counts.
    received: int
    expected: int | None
    spooled: int
    # Of its last record.
    partition: int
    timestamp_ms: int
    # Its turn to be learned, and the streams' positions when it got one.
    closed: int | None
    positions: str | None
    # Why it was set aside.
    failure: str | None
    failed_at: str | None
    edit: str | None
    # Whether a person has overruled the gate.
    is_accepted: bool
    author: str | None
    # For feedback, the camera that it is about.
    camera: str | None
    is_held: bool

    @property
    def shown_name(self) -> str:
        return self.name or f"unnamed-{self.id}"

    @property
    def is_gathering(self) -> bool:
        """Feedback stays open for long, and nobody should wait for it."""
        return bool(self.camera) and not self.closed

    def is_from(self, source: str) -> bool:
        sources = (FEEDBACK, f"{FEEDBACK}:{self.camera}") if self.camera else ()
        return source in (*sources, self.author)

    @property
    def command(self) -> Command | None:
        return Command.model_validate_json(self.edit) if self.edit else None


class FailedBatch(BaseModel):
    id: int
    name: str
    images: int
    reason: str
    failed_at: datetime

    @property
    def advice(self) -> str:
        return (
            f"Batch {self.name} could not be learned, and is set aside. {self.reason} "
            f"'onceseen retry' tries it again, and 'onceseen discard {self.id}' drops it."
        )


class HeldBatch(BaseModel):
    id: int
    update: Update

    @property
    def reasons(self) -> list[str]:
        reasons = [str(finding) for finding in self.update.findings if finding.holds]
        more = len(reasons) - _REASONS_SHOWN
        return reasons[:_REASONS_SHOWN] + [f"and {more:,} more"] * (more > 0)

    @property
    def advice(self) -> str:
        return (
            f"Batch {self.update.batch} is held back: {'; '.join(self.reasons)}. Publish it with "
            f"'onceseen accept {self.id}', or drop it with 'onceseen discard {self.id}'."
        )


_COLUMNS = ", ".join(each.name for each in fields(WaitingBatch)[:-1]) + ", candidate NOT NULL"


class Batches(Tables):
    def all(self) -> list[WaitingBatch]:
        """Those that are open first, and then in the order of their turns."""
        return self._where("1")

    def get(self, number: int) -> WaitingBatch:
        return self._where("id = ?", number)[0]

    def open_in(self, stream: str) -> list[WaitingBatch]:
        return self._where("stream = ? AND closed IS NULL", stream)

    def ready(self) -> list[WaitingBatch]:
        return self._where("closed AND failure IS NULL AND candidate IS NULL")

    def add(self, stream: str, name: str, **values: object) -> int:
        query = "INSERT INTO batches (stream, name) VALUES (?, ?)"
        number = self._database.run(query, stream, name).lastrowid or 0
        self.update(number, name=name, **values)
        return number

    def spare_id(self) -> int:
        """For a lesson that comes without a batch."""
        self.delete(number := self.add(OPERATOR, UNNAMED))
        return number

    def update(self, number: int, **values: object) -> None:
        changes = ", ".join(f"{name} = ?" for name in values)
        self._database.run(f"UPDATE batches SET {changes} WHERE id = ?", *values.values(), number)

    def close(self, number: int, positions: Mapping[str, Positions]) -> None:
        turn = self._database.value("SELECT coalesce(max(closed), 0) + 1 FROM batches")
        self.update(number, closed=turn, positions=json.dumps(positions))

    def delete(self, number: int | None) -> None:
        self._database.run("DELETE FROM batches WHERE id = ?", number)

    def set_aside(self, number: int, reason: str) -> None:
        now = datetime.now(timezone.utc).isoformat()
        self.update(number, failure=printable(reason), failed_at=now)

    def failed(self) -> list[FailedBatch]:
        return [
            FailedBatch(
                id=b.id,
                name=b.shown_name,
                images=b.spooled,
                reason=b.failure,
                failed_at=b.failed_at,
            )
            for b in self.all()
            if b.failure
        ]

    def retry_failed(self, number: int | None = None) -> int:
        """That one, or all of them."""
        query = "UPDATE batches SET failure = NULL WHERE failure NOT NULL AND id = coalesce(?, id)"
        return self._database.run(query, number).rowcount

    def hold(self, candidate: Candidate) -> None:
        """The batch keeps its images, since it may have to be learned again."""
        self.update(candidate.batch, candidate=candidate.model_dump_json())

    def held(self) -> list[HeldBatch]:
        query = "SELECT json_object('id', id, 'update', json_extract(candidate, '$.update'))"
        query += " FROM batches WHERE candidate NOT NULL ORDER BY closed"
        return self._database.parsed(HeldBatch, query)

    def candidate(self, number: int) -> Candidate | None:
        query = "SELECT candidate FROM batches WHERE id = ?"
        return next(iter(self._database.parsed(Candidate, query, number)), None)

    def outdate_held(self) -> None:
        self._database.run("UPDATE batches SET candidate = json_set(candidate, '$.state', NULL)")

    def release(self, number: int, positions: Mapping[str, Positions]) -> None:
        """An accepted batch gets a new turn, after all others, so that positions only advance."""
        self.update(number, candidate=None, is_accepted=True)
        self.close(number, positions)

    def _where(self, condition: str, *values: object) -> list[WaitingBatch]:
        query = f"SELECT {_COLUMNS} FROM batches WHERE {condition} ORDER BY closed, id"
        return [WaitingBatch(*row) for row in self._database.rows(query, *values)]
