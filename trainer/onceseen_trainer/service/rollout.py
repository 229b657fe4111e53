"""Choosing the version to promote, from the live accuracy that Prometheus has gathered."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import httpx

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.http_client import HttpClient
from onceseen_protocol.settings import Settings
from onceseen_protocol.text import percent
from onceseen_trainer.service.status import Status

FEWEST_ANSWERS = 100
# A drop counts if chance would give it less than one time in ten.
_STANDARD_ERRORS = 1.28
# With very many answers, a drop too small to matter would count.
_TOLERATED_DROP = 0.01


class Tally(NamedTuple):
    right: float = 0
    answers: float = 0

    @property
    def accuracy(self) -> float:
        return self.right / self.answers

    def __str__(self) -> str:
        return f"{percent(self.accuracy)} of {self.answers:,.0f} answers"


def live_tallies(prometheus: str, home: str, settings: Settings) -> dict[int, Tally]:
    """By version, over the last week."""
    series = f'onceseen_feedback_total{{home="{home}"}}'
    query = {"query": f"sum by (version, outcome) (increase({series}[7d]))"}
    with HttpClient(prometheus, "Prometheus", None, settings, 60) as client:
        try:
            rows = (
                client.get("api/v1/query", params=query).raise_for_status().json()["data"]["result"]
            )
        except (httpx.HTTPStatusError, ValueError, KeyError, TypeError):
            raise OnceseenError(f"{client.location} does not answer as Prometheus does.") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise OnceseenError(f"{client.why_unreachable(error)}.") from None
    tallies: dict[int, Tally] = defaultdict(Tally)
    for row in rows:
        labels, count = row["metric"], float(row["value"][1])
        right, answers = tallies[version := int(labels["version"])]
        tallies[version] = Tally(right + count * (labels["outcome"] == "right"), answers + count)
    return dict(tallies)


def proven_version(
    status: Status, tallies: Mapping[int, Tally], wanted: int | None
) -> tuple[int | None, str]:
    """The one to promote, if any, and why. It is the newest that has had enough feedback."""
    if not (stable := status.stable_version):
        raise OnceseenError("No version is stable yet. Choose the first with 'onceseen promote'.")
    newer = [wanted] if wanted else [v for v in status.restorable_versions if v > stable]
    # What a later version took away, as an undo or a rollback does, must not come back.
    edits = (each.version for each in status.history if each.corrected or not each.images)
    last_edit = 0 if wanted else max(edits, default=0)
    measured = [
        v for v in newer if v >= last_edit and tallies.get(v, Tally()).answers >= FEWEST_ANSWERS
    ]
    if not measured:
        return (
            None,
            f"Version {stable} stays: no newer one has had feedback on {FEWEST_ANSWERS} answers.",
        )
    new, old = tallies[version := measured[-1]], tallies.get(stable, Tally())
    if old.answers < FEWEST_ANSWERS:
        return None, f"Version {stable} stays: it has had too little feedback to compare with."
    figures = f"version {version} is right in {new}, and version {stable} in {old}"
    pooled = (new.right + old.right) / (new.answers + old.answers)
    error = math.sqrt(pooled * (1 - pooled) * (1 / new.answers + 1 / old.answers))
    if old.accuracy - new.accuracy > max(_STANDARD_ERRORS * error, _TOLERATED_DROP):
        raise OnceseenError(f"Nothing was promoted: {figures}. See 'onceseen lessons list'.")
    return version, f"Live accuracy holds: {figures}."
