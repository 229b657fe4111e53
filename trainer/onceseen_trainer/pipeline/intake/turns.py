"""Which batch is learned next."""

from onceseen_trainer.home.batches import OPERATOR
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.spool import ClosedBatch

AWAITING_SECOND_CLASS = (
    "Waiting for training images of two classes: a new network cannot learn from one alone."
)


def next_closed(home: Home, classes_needed: int, shape: tuple[int, ...]) -> ClosedBatch | None:
    """Batches with too few classes wait, and are joined by those that follow."""
    ready, labels = home.batches.ready(), set[str]()
    for place, batch in enumerate(ready):
        labels |= home.spool.labels(batch.id) if classes_needed else set()
        if len(labels) >= classes_needed:
            for later in ready[1 : place + 1]:
                with home.transaction():
                    home.spool.join(ready[0].id, later, shape)
                    home.batches.delete(later.id)
            return home.spool.read(home.batches.get(ready[0].id), shape)
    return None


def awaits_second_class(home: Home) -> bool:
    if not (home.batches.ready() and (needed := home.state().classes_needed)):
        return False
    waiting = (batch.id for batch in home.batches.all() if not batch.failure)
    return len(set().union(*map(home.spool.labels, waiting))) < needed


def has_work(home: Home) -> bool:
    """Whether the loop can get on with anything that a command or the home's queue brought."""
    with home.transaction(write=False):
        (queue, unread), batches = home.queued(), home.batches.all()
        if home.commands.pending():
            return True
        if "spool" in home.faults.read():
            return False
        waiting = any(
            each.is_accepted or each.stream in (queue, OPERATOR)
            for each in batches
            if not (each.failure or each.is_held or each.is_gathering)
        )
        return bool(unread) or (waiting and not awaits_second_class(home))
