"""When each batch was learned, where it came from, and what is left of it."""

import json
import time
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

from pydantic import BaseModel, Field

from onceseen_protocol.models.manifest import ProbeKind
from onceseen_trainer.home.batches import FEEDBACK, OPERATOR
from onceseen_trainer.home.database import LISTED, Tables
from onceseen_trainer.home.images import SCENES
from onceseen_trainer.learners.scores import Finding

_SECONDS_IN_A_DAY = 86_400
_ESTIMATED = """coalesce(is_estimated OR site IS NULL AND version <=
    (SELECT json_extract(state, '$.upgrade.after_version') FROM home), 0)"""


class LessonStatus(BaseModel):
    id: int
    name: str
    learned_at: datetime
    # A stream's address, "local" for `learn` and the API, "inbox", or "feedback:" and a camera.
    source: str
    # A token's name, or "user:" and a user's. A stream does not say who wrote to it.
    author: str | None = None
    # In a combined home, the one that learned it.
    site: str | None = None
    # Its training images by class, and its eval images, as corrections have left them.
    classes: dict[str, int] = Field(default_factory=dict)
    eval_images: dict[str, int] = Field(default_factory=dict)
    undoable: bool
    # The version that it made, its accuracy, and its parent's on the same kind of probe.
    version: int | None
    probe: ProbeKind | None
    accuracy: float | None
    accuracy_before: float | None
    # What the release gate doubted when it was learned.
    warnings: list[str] = Field(default_factory=list)

    def is_from(self, source: str) -> bool:
        is_any_camera = source == FEEDBACK and self.source.startswith(f"{FEEDBACK}:")
        return is_any_camera or source in (self.source, self.author, self.site)


class Origin(BaseModel):
    """What goes with a lesson to another home. Its name and its time tell it from any other."""

    name: str
    learned_at: float
    source: str
    author: str | None
    site: str | None
    is_estimated: bool


class Lessons(Tables):
    def add(self, batch: int, version: int | None, queue: str, is_separate: bool) -> None:
        """While the batch is still in its table."""
        self._database.run(
            """INSERT INTO lessons SELECT id, coalesce(nullif(name, ''), 'unnamed-' || id), ?,
                coalesce(? || camera, CASE stream WHEN ? THEN 'inbox' WHEN ? THEN 'local' END,
                    (SELECT name FROM sources WHERE stream = batches.stream), 'unknown'),
                ?, ?, author, NULL, 0 FROM batches WHERE id = ?""",
            *(time.time(), f"{FEEDBACK}:", OPERATOR, queue, version, is_separate, batch),
        )

    def origins(self) -> dict[int, Origin]:
        columns = f"id, name, learned_at, source, author, site, {_ESTIMATED} AS is_estimated"
        rows = self._database.rows(f"SELECT {columns} FROM lessons ORDER BY learned_at, id")
        return {row["id"]: Origin(**row) for row in rows}

    def id_of(self, origin: Origin) -> int | None:
        query = "SELECT id FROM lessons WHERE learned_at = ? AND name = ?"
        number: int | None = self._database.value(query, origin.learned_at, origin.name)
        return number

    def add_from(self, origin: Origin, number: int) -> None:
        """It is in no list until the model has its images."""
        fields = origin.model_dump() | {"id": number, "is_separate": 0}
        query = f"INSERT INTO lessons ({', '.join(fields)}) VALUES ({', '.join('?' * len(fields))})"
        self._database.run(query, *fields.values())

    def note_combined(self, separate: Collection[int], version: int | None) -> None:
        """One that was folded here comes back whole from a site that still has it apart."""
        query = "UPDATE lessons SET is_separate = 1, version = coalesce(version, ?)"
        query += f" WHERE site NOT NULL AND NOT is_separate AND id IN {LISTED}"
        self._database.run(query, version, json.dumps(list(separate)))

    def newest_named(self, name: str, author: str | None) -> int | None:
        query = "SELECT max(id) FROM lessons WHERE name = ? AND author IS ?"
        number: int | None = self._database.value(query, name, author)
        return number

    def version_of(self, lesson: int) -> int | None:
        version: int | None = self._database.value(
            "SELECT version FROM lessons WHERE id = ?", lesson
        )
        return version

    def all(self, undoable: Collection[int]) -> list[LessonStatus]:
        """Those that the model has an image of, the oldest first."""
        counts: dict[int, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
        query = "SELECT lesson, split, label, count() FROM images GROUP BY 1, 2, 3"
        for lesson, split, label, images in self._database.rows(query):
            own = counts[lesson]["classes" if split == "train" else "eval_images"]
            if label != SCENES:
                own[label] = images
        rows = self._database.rows(
            """SELECT lessons.*, json_extract(own.summary, '$.probe') AS probe,
                json_extract(own.summary, '$.accuracy') AS accuracy,
                coalesce(json_extract(own.summary, '$.findings'), '[]') AS findings,
                json_extract(parent.summary, '$.accuracy') AS accuracy_before
            FROM lessons LEFT JOIN updates AS own USING (version)
            LEFT JOIN updates AS parent ON parent.version = own.parent
                AND json_extract(parent.summary, '$.probe') = json_extract(own.summary, '$.probe')
            ORDER BY learned_at, id"""
        )
        return [
            LessonStatus(
                **row,
                **counts[row["id"]],
                undoable=row["id"] in undoable,
                warnings=[str(Finding(**each)) for each in json.loads(row["findings"])],
            )
            for row in rows
            if row["id"] in counts
        ]

    def first_version_of(self, label: str) -> int | None:
        """The one that first learned any image that has or had this label."""
        own = (
            f"SELECT lesson FROM {name} WHERE label = ?1" for name in ("images", "image_history")
        )
        query = f"SELECT min(coalesce(version, 1)) FROM lessons WHERE id IN ({' UNION '.join(own)})"
        version: int | None = self._database.value(query, label)
        return version

    def is_from_inbox(self, lesson: int) -> bool:
        """Then its images were cut to the home's `crop` before they came."""
        return bool(
            self._database.value("SELECT source = 'inbox' FROM lessons WHERE id = ?", lesson)
        )

    def is_estimated(self, lesson: int) -> bool:
        """Whether it was learned with an encoder that the home has moved on from."""
        return bool(self._database.value(f"SELECT {_ESTIMATED} FROM lessons WHERE id = ?", lesson))

    def expired(self, days: float) -> set[int]:
        """Of those that some version may still keep apart from its base."""
        query = "SELECT id FROM lessons WHERE is_separate AND learned_at <= ?"
        return set(self._database.column(query, time.time() - days * _SECONDS_IN_A_DAY))

    def note_folded(self, lessons: Collection[int]) -> None:
        query = f"UPDATE lessons SET is_separate = 0 WHERE id IN {LISTED}"
        self._database.run(query, json.dumps(list(lessons)))
