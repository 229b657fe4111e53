"""What an edit does to a draft, when its turn comes."""

from onceseen_protocol.errors import OnceseenError
from onceseen_trainer.home.commands import Command
from onceseen_trainer.home.state import State
from onceseen_trainer.pipeline.draft import Draft
from onceseen_trainer.pipeline.edits.classes import (
    check_alias,
    check_regrouping,
)
from onceseen_trainer.pipeline.edits.names import check_known


def apply_edit(draft: Draft, before: State, edit: Command) -> None:
    """A rollback or another edit may have come since it was checked."""
    probes = draft.total.probes.probes
    if edit.regroups:
        # What is purged may be forgotten already.
        check_regrouping(edit, draft.total.images, [edit.name] if edit.purge else probes)
        if edit.into and any({edit.name, edit.into} <= {*e} for e in (probes, draft.total.images)):
            draft.remeasured.add(edit.into)
        draft.regroup(edit.renamed)
    elif edit.combination:
        if before.version != edit.combination.after_version:
            raise OnceseenError("The home has changed meanwhile. Discard this, and combine again.")
        draft.become(edit.combination)
    elif edit.lessons:
        for number in edit.lessons:
            lesson = draft.lessons.get(number)
            if not lesson or all(edit.renamed(label) == label for label in lesson.labels):
                raise OnceseenError(f"Lesson {number} has changed since that was asked for.")
        draft.relabel(edit.lessons, edit.renamed)
    elif edit.name:
        check_known(edit.name, draft.total.images)
        if edit.action == "alias":
            check_alias(edit, before)
