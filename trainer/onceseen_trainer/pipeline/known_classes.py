"""The classes after an update: their counts, names, aliases and metadata."""

from collections.abc import Mapping, Sequence

from onceseen_trainer.home.commands import Command
from onceseen_trainer.learners.contract import Job
from onceseen_trainer.learners.scores import KnownClass
from onceseen_trainer.pipeline.draft import Draft


def classes_after(
    before: Sequence[KnownClass], draft: Draft, job: Job, edit: Command | None
) -> list[KnownClass]:
    known = {each.name: each for each in before}
    if edit and edit.combination:
        birth = {"first_version": job.version, "first_batch": job.name}
        known = {
            each.name: each if each.name in known else each.model_copy(update=birth)
            for each in edit.combination.classes
        }
    elif edit and edit.regroups:
        known = _regrouped(known, edit)
    elif edit and edit.name in known:
        known[edit.name] = edited(known[edit.name], edit)
    classes = []
    for name, images in draft.total.images.items():
        each = known.get(name) or KnownClass(
            name=name, images=images, first_version=job.version, first_batch=job.name
        )
        classes.append(
            each if each.images == images else each.model_copy(update={"images": images})
        )
    return classes


def edited(known: KnownClass, edit: Command) -> KnownClass:
    """An empty value removes its key."""
    others = tuple(alias for alias in known.aliases if alias != edit.into)
    changes: dict[str, dict[str, object]] = {
        "set": {"metadata": {k: v for k, v in (known.metadata | edit.pairs).items() if v}},
        "alias": {"aliases": (*others, edit.into)},
        "unalias": {"aliases": others},
        "pause": {"paused": True, "score": None},
        "resume": {"paused": False},
    }
    return known.model_copy(update=changes.get(edit.action))


def _regrouped(before: Mapping[str, KnownClass], edit: Command) -> dict[str, KnownClass]:
    """The class whose name stays keeps its id, and its metadata wins."""
    known = {
        name: edited(each, Command(action="unalias", into=edit.into))
        if edit.into in each.aliases
        else each
        for name, each in before.items()
    }
    old = known.pop(edit.name, None)
    if edit.into and (kept := known.get(edit.into) or old):
        old = old or kept
        aliases = tuple(dict.fromkeys([*kept.aliases, *old.aliases, edit.name]))
        # It takes the place of the earlier of the two.
        first = min(kept, old, key=lambda each: each.first_version)
        known[edit.into] = kept.model_copy(
            update={"name": edit.into, "aliases": aliases, "metadata": old.metadata | kept.metadata}
            | {"site_aliases": (*kept.site_aliases, *old.site_aliases)}
            | first.model_dump(include={"first_version", "first_batch"})
        )
    return known
