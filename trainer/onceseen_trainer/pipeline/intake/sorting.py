"""What a batch means for the images that the model has, by the time that its turn comes."""

from dataclasses import replace

from onceseen_protocol.records import Split
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.images import ImageChanges, Learned
from onceseen_trainer.home.paired import Paired
from onceseen_trainer.home.site import load_images
from onceseen_trainer.home.spool import ClosedBatch, SpooledImages
from onceseen_trainer.pipeline.edits.lessons import why_fixed, why_no_lessons


def new_in(batch: ClosedBatch, home: Home) -> ClosedBatch:
    """Without the images that a batch before it, or a rollback, has brought meanwhile. An edit
    before it may have made a label an alias."""
    aliases, find, corrects = home.state().aliases, home.images.find, not why_no_lessons(home)
    train, eval, moved = (
        replace(images, labels=[aliases.get(label, label) for label in images.labels])
        for images in (batch.train, batch.eval, batch.corrections)
    )
    train, eval = (
        images.only(row for row, digest in enumerate(images.hashes) if not find(digest))
        for images in (train, eval)
    )
    moved = moved.only(
        row
        for row, learned in enumerate(map(find, moved.hashes))
        if corrects and learned and learned.label != moved.labels[row]
        if not why_fixed(home, learned)
    )
    return replace(batch, train=train, eval=eval, corrections=moved)


def image_changes(batch: ClosedBatch, home: Home) -> ImageChanges:
    changes: ImageChanges = {}
    if (edit := batch.edit) and (edit.regroups or edit.lessons):
        parts = (
            map(home.images.of_lesson, edit.lessons)
            if edit.lessons
            else [home.images.of_class(edit.name)]
        )
        for digest, row in (pair for part in parts for pair in part.items()):
            if (label := edit.renamed(row.label)) != row.label:
                changes[digest] = row._replace(label=label) if label else None
    if edit and edit.combination:
        before, after = home.images.in_order(), load_images(batch.attachment.read_bytes())
        changes |= {d: after.get(d) for d in before | after if before.get(d) != after.get(d)}
    if edit and edit.upgrade:
        # Their embeddings are of no use now, so they may be sent again.
        given = Paired.read(batch.attachment).hashes
        changes |= dict.fromkeys(set(home.images.of_split("eval")).difference(given))
    splits: dict[Split, SpooledImages] = {"train": batch.train, "eval": batch.eval}
    changes |= {
        digest: Learned(label, split, batch.id)
        for split, images in splits.items()
        for digest, label in zip(images.hashes, images.labels, strict=True)
    }
    for digest, label in zip(batch.corrections.hashes, batch.corrections.labels, strict=True):
        if learned := home.images.find(digest):
            changes[digest] = learned._replace(label=label) if label else None
    return changes
