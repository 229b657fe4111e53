"""A home's history, and the states that it can go back to."""

from collections.abc import Iterable
from typing import NamedTuple

from onceseen_protocol.errors import OnceseenError
from onceseen_trainer.home.database import Tables
from onceseen_trainer.home.state import State, Update

# The values of `updates.purged`.
_ORDERED, _DELETED = 1, 2


class Step(NamedTuple):
    """The batch that a version learned, on top of its parent. A rollback has those of its model."""

    batch: int
    parent: int


class Versions(Tables):
    def add(self, update: Update, batch: int | None, state: State) -> None:
        assert state.release
        row = update.version, batch, update.model_dump_json(), state.as_history().model_dump_json()
        query = "INSERT INTO updates (version, batch, summary, state, parent) VALUES (?,?,?,?,?)"
        self._database.run(query, *row, state.release.manifest.parent_version)

    def amend(self, update: Update) -> None:
        query = "UPDATE updates SET summary = ? WHERE version = ?"
        self._database.run(query, update.model_dump_json(), update.version)

    def restate(self, version: int, state: State) -> None:
        """The same model, in other files."""
        query = "UPDATE updates SET state = ? WHERE version = ?"
        self._database.run(query, state.as_history().model_dump_json(), version)

    def newest(self) -> int:
        return int(self._database.value("SELECT max(version) FROM updates") or 0)

    def made_by(self, batch: int) -> int | None:
        version: int | None = self._database.value(
            "SELECT min(version) FROM updates WHERE batch = ?", batch
        )
        return version

    def stable(self) -> int | None:
        """The one that was promoted last or, once that is purged, the next that is kept."""
        query = "SELECT min(version) FROM updates, home WHERE version >= stable"
        version: int | None = self._database.value(f"{query} AND updates.state NOT NULL")
        return version

    def promote(self, version: int) -> None:
        self._database.run("UPDATE home SET stable = ?", version)

    def after(self, version: int, most: int) -> list[Update]:
        query = "SELECT summary FROM updates WHERE version > ? ORDER BY version LIMIT ?"
        return self._database.parsed(Update, query, version, most)

    def history(self, most: int) -> list[Update]:
        query = "SELECT summary FROM updates ORDER BY version DESC LIMIT ?"
        return self._database.parsed(Update, query, most)[::-1]

    def update(self, version: int) -> Update:
        query = "SELECT summary FROM updates WHERE version = ?"
        return self._database.parsed(Update, query, version)[0]

    def state(self, version: int) -> State:
        query = "SELECT state FROM updates WHERE version = ?"
        for state in self._database.parsed(State, query, version):
            return state
        versions = ", ".join(map(str, self.restorable())) or "none"
        raise OnceseenError(f"The home has no version {version}. It has {versions}.")

    def manifests(self) -> list[str]:
        """Of the restorable versions, the current one first."""
        query = "SELECT json_extract(state, '$.manifest') FROM updates WHERE state NOT NULL"
        return self._database.column(f"{query} ORDER BY version DESC")

    def steps(self) -> dict[int, Step]:
        rows = self._database.rows("SELECT version, batch, parent FROM updates ORDER BY version")
        return {version: Step(*step) for version, *step in rows}

    def restorable(self) -> dict[int, bool]:
        """With whether each is marked to be kept."""
        query = "SELECT version, kept FROM updates WHERE state NOT NULL ORDER BY version"
        return dict(self._database.rows(query))

    def keep(self, version: int, kept: bool) -> None:
        self._database.run("UPDATE updates SET kept = ? WHERE version = ?", kept, version)

    def drop(self, versions: Iterable[int], purge: bool = False) -> None:
        """A purged version leaves the store at once."""
        query = (
            "UPDATE updates SET state = NULL, kept = 0, purged = max(purged, ?) WHERE version = ?"
        )
        self._database.run_each(query, [(_ORDERED * purge, version) for version in versions])

    def purged(self) -> set[int]:
        """With those that followed one, and that the home lost by being restored from a backup."""
        following = (
            "SELECT min(version) FROM updates AS later WHERE later.version > updates.version"
        )
        rows = self._database.rows(f"SELECT version, ({following}) FROM updates WHERE purged")
        return {version for first, stop in rows for version in range(first, stop)}

    def is_purging(self) -> bool:
        return bool(self._database.value("SELECT 1 FROM updates WHERE purged = ?", _ORDERED))

    def end_purge(self) -> None:
        self._database.run("UPDATE updates SET purged = ? WHERE purged", _DELETED)
