"""Publishing what is committed, and letting go of the versions that are too old."""

import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.models.store import read_release, versions_in
from onceseen_trainer.home.home import Home
from onceseen_trainer.pipeline.publish import publish, writing
from onceseen_trainer.pipeline.settings import Policy


def settle(home: Home, policy: Policy) -> None:
    """What follows any commit. It is safe to repeat, and so finishes one that was cut off."""
    # The base install imports this file too, and lacks what folding needs.
    from onceseen_trainer.pipeline.fold import fold

    home.sweep()
    publish(home)
    _prune(home, policy)
    if fold(home, policy.undo_days):
        home.sweep()


def _prune(home: Home, policy: Policy) -> None:
    versions, steps = home.versions.restorable(), home.versions.steps()
    kept = {*list(versions)[-policy.keep_versions :], *filter(versions.get, versions)}
    kept.update(filter(None, [home.versions.stable()]))
    # Each rollback is a version too, and must not push out the next one back.
    ancestor = max(versions, default=0)
    for _ in range(min(policy.keep_versions, len(versions)) - 1):
        if ancestor in versions and (ancestor := steps[ancestor].parent) in versions:
            kept.add(ancestor)
    is_purging = home.versions.is_purging()
    if (dropped := versions.keys() - kept) or is_purging:
        with home.transaction():
            home.versions.drop(dropped)
            home.images.prune()
        home.sweep()
    with writing(home):
        _prune_store(home, kept, policy.keep_seconds)
    if is_purging:
        home.versions.end_purge()


def _prune_store(home: Home, kept: set[int], keep_seconds: float) -> None:
    store = home.store
    store.delete_partial_files()
    written_at = versions_in(store.listing())
    versions = list(written_at)
    # A home from a backup is behind its store, and knows nothing of the newest versions.
    wanted = {*kept, *versions[-2:], *just_replaced(written_at, keep_seconds)}
    wanted = wanted.intersection(versions) - home.versions.purged()
    # A purge that was cut off may have deleted the manifests and not their files.
    if len(wanted) == len(versions) and not home.versions.is_purging():
        return
    files = []
    for version in wanted:
        # No node can use a damaged manifest, so it keeps no file.
        with suppress(OnceseenError):
            files += read_release(store, version).manifest.files
    store.keep_only(wanted, files)


def just_replaced(written_at: Mapping[int, float], keep_seconds: float) -> set[int]:
    """A version stays for a while after the next one appears, for the nodes that are taking it."""
    since = time.time() - keep_seconds
    return {version for version, later in pairwise(written_at) if written_at[later] > since}
