"""A change to the classes that needs no images. It takes its turn among the batches, and makes a
version as they do, so it survives a crash and can be rolled back."""

import difflib
from collections.abc import Collection
from typing import Literal

from pydantic import BaseModel

from onceseen_protocol.errors import OnceseenError


class Edit(BaseModel):
    # To recalibrate changes no class, and so leaves only the thresholds to be set anew.
    kind: Literal["rename", "merge", "forget", "recalibrate"]
    name: str = ""
    into: str | None = None
    # Whether the versions that hold a forgotten class go too.
    purge: bool = False

    def __str__(self) -> str:
        joint = "to" if self.kind == "rename" else "into"
        return f"{self.kind} {self.name}".strip() + (f" {joint} {self.into}" if self.into else "")

    def renamed(self, label: str) -> str | None:
        return self.into if label == self.name else label

    def applied_to(self, labels: Collection[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.renamed, labels))))

    def check(self, classes: Collection[str], measured: Collection[str]) -> None:
        """A label that has only eval images may be edited too: it is often a misspelling."""
        if self.kind == "recalibrate":
            return
        _check_known(self.name, [*classes, *measured])
        if self.name == self.into:
            raise OnceseenError(
                f"Both names are '{self.name}', so there is nothing to {self.kind}."
            )
        if self.kind == "rename" and self.into in classes:
            raise OnceseenError(
                f"There is a class '{self.into}' already. Choose another name, or merge the two."
            )
        if self.kind == "merge":
            _check_known(self.into or "", classes)
        if not self.applied_to(classes):
            raise OnceseenError(
                f"'{self.name}' is the only class, and a model needs one. Teach another first, or "
                "delete the home."
            )


def _check_known(name: str, names: Collection[str]) -> None:
    if name not in names:
        folded = {each.casefold(): each for each in names}
        similar = difflib.get_close_matches(name.casefold(), folded, n=1)
        hint = f" Did you mean '{folded[similar[0]]}'?" if similar else ""
        raise OnceseenError(f"There is no class '{name}'.{hint}")
