"""The field's measures, from every class's score after every task.

docs/reference/replay.md defines them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from onceseen_protocol.models.manifest import Metrics, ProbeKind
from onceseen_trainer.evaluation.forgetting import comparable, summarise, with_incremental_average
from onceseen_trainer.learners.scores import KnownClass, RunningMean

# None is "not measured".
Ratio = Annotated[float, Field(allow_inf_nan=False)] | None


class ClassResult(BaseModel):
    """A class after the last task."""

    name: str
    task: int
    correct: int = 0
    total: int = 0
    forgetting: Ratio = None
    mistaken_for: dict[str, int] = Field(default_factory=dict)
    ap50: Ratio = None
    ap: Ratio = None
    count_error: float | None = None

    @property
    def accuracy(self) -> float | None:
        if self.ap50 is not None:
            return self.ap50
        return self.correct / self.total if self.total else None

    @property
    def has_its_mistakes(self) -> bool:
        """A file may leave them out. A box that was not found is mistaken for nothing."""
        wrong = self.total - self.correct
        return self.ap50 is not None or sum(self.mistaken_for.values()) == wrong


class OpenWorld(BaseModel):
    """After one task, with the classes still to come as the unknowns."""

    auroc: Ratio = None
    unknowns_caught: Ratio = None
    false_rejects: Ratio = None
    calibration_error: Ratio = None
    group_purity: Ratio = None
    group_coverage: Ratio = None
    groups_per_class: float | None = None


class Measures(BaseModel):
    """Each list but `classes` has one entry per task."""

    probe: ProbeKind | None
    final_accuracy: Ratio
    average_incremental_accuracy: Ratio
    forgetting: Ratio
    task_forgetting: Ratio
    class_forgetting: Ratio
    backward_transfer: Ratio
    first_task_retention: Ratio
    accuracy: list[Ratio] = Field(min_length=1)
    old_accuracy: list[Ratio]
    new_accuracy: list[Ratio]
    forgetting_curve: list[Ratio]
    probes: list[ProbeKind | None]
    # A task that brought no new class has a row and no column.
    accuracy_matrix: list[list[Ratio]]
    classes: list[ClassResult] = Field(min_length=1)
    # For objects, where every accuracy above is a mAP50.
    map50: Ratio = None
    map: Ratio = None
    count_error: float | None = None
    # For flaws, where every accuracy above is the share of right verdicts.
    auroc: Ratio = None
    missed: Ratio = None
    false_alarms: Ratio = None
    flawed_images: int | None = None
    good_images: int | None = None


def compute_measures(
    after_each_task: Iterable[Sequence[KnownClass]],
    forgetting_by: Literal["task", "class", "trainer"],
) -> Measures:
    """The trainer's own forgetting allows for test images that change between tasks."""
    task_of: dict[str, int] = {}
    # The classes that one task introduced, after that task and after each later one.
    columns: dict[int, list[Metrics]] = defaultdict(list)
    means: dict[ProbeKind, RunningMean] = {}
    of_class: dict[str, list[Metrics]] = defaultdict(list)
    overall, old, new, matrix, by_task, by_class = [], [], [], [], [], []
    for task, classes in enumerate(map(comparable, after_each_task)):
        groups: dict[int, list[KnownClass]] = defaultdict(list)
        for known in classes:
            groups[task_of.setdefault(known.name, task)].append(known)
            of_class[known.name].append(summarise([known]))
        for introduced, group in groups.items():
            columns[introduced].append(summarise(group))
        metrics, means = with_incremental_average(summarise(classes), means)
        overall.append(metrics)
        old.append(summarise([known for known in classes if task_of[known.name] < task]).accuracy)
        matrix.append([column[-1].accuracy for column in columns.values()])
        new.append(matrix[-1][-1] if task in groups else None)
        by_task.append(_mean_over(columns.values(), _drop))
        by_class.append(_mean_over((of_class[known.name] for known in classes), _drop))

    is_trainers = forgetting_by == "trainer"
    by_class = [each.forgetting for each in overall] if is_trainers else by_class
    curve = by_task if forgetting_by == "task" else by_class
    return Measures(
        probe=metrics.probe,
        final_accuracy=metrics.accuracy,
        map50=metrics.map50,
        map=metrics.map,
        average_incremental_accuracy=metrics.average_incremental_accuracy,
        forgetting=curve[-1],
        task_forgetting=by_task[-1],
        class_forgetting=by_class[-1],
        backward_transfer=_mean_over(columns.values(), lambda before, now: now - before[0]),
        first_task_retention=_mean_over(
            [columns[0]], lambda before, now: now / before[0] if before[0] else None
        ),
        accuracy=[metrics.accuracy for metrics in overall],
        old_accuracy=old,
        new_accuracy=new,
        forgetting_curve=curve,
        probes=[metrics.probe for metrics in overall],
        accuracy_matrix=matrix,
        classes=[
            ClassResult(
                name=known.name,
                task=task_of[known.name] + 1,
                forgetting=of_class[known.name][-1].forgetting
                if is_trainers
                else _mean_over([of_class[known.name]], _drop),
                **(known.score.model_dump(exclude={"forgetting"}) if known.score else {}),
            )
            for known in classes
        ],
    )


def _drop(before: list[float], now: float) -> float:
    return max(before) - now


def _mean_over(
    columns: Iterable[list[Metrics]], compare: Callable[[list[float], float], float | None]
) -> float | None:
    """Compares each task's accuracy now with its earlier ones on the same kind of probe."""
    changes = []
    for *earlier, now in columns:
        before = [m.accuracy for m in earlier if m.accuracy is not None and m.probe == now.probe]
        if before and now.accuracy is not None:
            changes.append(compare(before, now.accuracy))
    measured = [change for change in changes if change is not None]
    return fmean(measured) if measured else None
