"""Replays in this process, and made-up results."""

from datetime import datetime, timezone
from pathlib import Path

from onceseen_trainer.evaluation.forgetting import with_new_scores
from onceseen_trainer.evaluation.measures import compute_measures
from onceseen_trainer.learners.scores import KnownClass, Score
from onceseen_trainer.pipeline.settings import load_settings
from onceseen_trainer.replay import driver
from onceseen_trainer.replay.machine import hardware, libraries
from onceseen_trainer.replay.tasks import Cutting
from onceseen_trainer.report.results import Experiment, Run, Task


def replay(source, out="out", method="nearest-mean", seeds=(1993,), settings=(), **cutting):
    given = load_settings(method=method, **dict(settings))
    return driver.replay(str(source), Path(out), Cutting(**cutting), list(seeds), given)


def figures(run):
    """All of a run that does not depend on the clock."""
    times = {"__all__": {"seconds", "learning_seconds"}}
    return run.model_dump(exclude={"finished_at": True, "tasks": times})


def scored_again(classes, scores):
    """As a lesson does, on the images that measured each class before."""
    before = {known.name: known.score.probe for known in classes if known.score}
    again = {name: score for name, score in scores.items() if before.get(name) == score.probe}
    return with_new_scores(classes, scores if len(classes) > 1 else {}, again)


def history(*tasks):
    """Each task maps every class seen so far to a Score, to (correct, total), or to None."""
    classes = {}
    for task in tasks:
        for name in task:
            classes.setdefault(
                name, KnownClass(name=name, images=1, first_version=1, first_batch="")
            )
        scores = {
            name: s if isinstance(s, Score) else Score(probe="eval", correct=s[0], total=s[1])
            for name, s in task.items()
            if s
        }
        classes = {known.name: known for known in scored_again(list(classes.values()), scores)}
        yield list(classes.values())


def made_up_run(names, tasks, method="prototype", seed=1, source="made up", **settings):
    """Every task costs each earlier class some images, which go to a newer class."""
    size = len(names) // tasks

    def score(index, task):
        wrong = min((task - index // size) * (1 + (index + seed) % 3) + index % 2, 50)
        answer = names[task * size + (index + 1) % size]
        mistakes = {answer: wrong} if wrong and answer != names[index] else {}
        correct = 50 - sum(mistakes.values())
        return Score(probe="eval", correct=correct, total=50, mistaken_for=mistakes)

    steps = [{names[i]: score(i, task) for i in range((task + 1) * size)} for task in range(tasks)]
    return Run(
        **dict(compute_measures(history(*steps), "task")),
        method=method,
        incremental=method != "linear",
        seed=seed,
        tasks=[Task(name="", new_classes=size, images=9, seconds=1, bytes_kept=10**6)] * tasks,
        class_order=names,
        experiment=Experiment(
            source=source, fingerprint=source, task_sizes=[size] * tasks, order="natural"
        ),
        settings={"encoder": "tiny"} | settings,
        libraries=libraries(),
        hardware=hardware(load_settings()),
        finished_at=datetime.now(timezone.utc),
    )
