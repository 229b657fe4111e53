"""What becomes of each image record."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from onceseen_protocol.boxes import FILE_BYTES
from onceseen_protocol.progress import log
from onceseen_protocol.records import Split
from onceseen_protocol.text import Spellings
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.images import SCENES
from onceseen_trainer.home.spool import Decoded
from onceseen_trainer.home.state import State
from onceseen_trainer.home.streams import Outcome
from onceseen_trainer.pipeline.edits.lessons import why_fixed, why_no_lessons

_BOTH_SPLITS = (
    "the same image came before with split={}, and one image cannot both teach and measure. Use "
    "separate photos for each"
)
# A record counts under the first of these that any part of it has.
_TELLING: list[Outcome] = ["accepted", "conflict", "over_limit", "duplicate", "unreadable"]


class Admission:
    """Works inside the caller's transaction, and is good until the next commit."""

    def __init__(self, home: Home, max_classes: int) -> None:
        self._home = home
        self._max_classes = max_classes

    def admit(
        self, batch: int, images: Sequence[Decoded | str], position: str, source: str | None
    ) -> None:
        """Given all that one record holds. It is accepted if any of that is."""
        decoded = [each for each in images if isinstance(each, Decoded)]
        judged: list[tuple[Outcome, str | None]]
        if split := self._other_split(decoded):
            judged = [("conflict", _BOTH_SPLITS.format(split))]
        else:
            judged = [self._judge(batch, each) for each in self._with_own_scenes(batch, decoded)]
        judged += (("unreadable", each) for each in images if isinstance(each, str))
        outcomes: list[Outcome] = [outcome for outcome, _ in judged]
        self._home.streams.count(min(outcomes, key=_TELLING.index))
        for reason in dict.fromkeys(filter(None, (reason for _, reason in judged))):
            log.warning("Skipped %s%s: %s", position, f" ({source})" if source else "", reason)
            self._home.streams.note_skipped(position, source, reason)

    def _other_split(self, images: Sequence[Decoded]) -> Split | None:
        """A photo that comes with other boxes than before is still the same photo."""
        if not (images and images[0].place) or images[0].corrects:
            return None
        start, learned = images[0].digest[:FILE_BYTES], self._home.images
        rows = *map(learned.find, learned.starting_with(start)), *self._home.spool.find(start)
        return next((row[1] for row in rows if row and row[1] != images[0].split), None)

    def _with_own_scenes(self, batch: int, images: list[Decoded]) -> list[Decoded]:
        """A scene may have outlived its boxes. If they come again they need it again, or undoing
        its first lesson would leave them without."""

        def is_known(image: Decoded) -> bool:
            return bool(self._home.images.find(image.digest) or self._home.spool.find(image.digest))

        boxes = (each for each in images if each.place and each.place.edges)
        if all(map(is_known, boxes)):
            return images
        return [
            replace(each, digest=each.digest[:-4] + batch.to_bytes(4, "big"))
            if each.label == SCENES and is_known(each)
            else each
            for each in images
        ]

    def _judge(self, batch: int, image: Decoded) -> tuple[Outcome, str | None]:
        label, spool = self._spellings.meant(image.label) or SCENES, self._home.spool
        image = replace(image, label=self._aliases.get(label, label))
        learned, copies = self._home.images.find(image.digest), spool.find(image.digest)
        earlier = [*filter(None, [learned]), *copies]
        is_moved = image.corrects and any(label != image.label for label, *_ in earlier)
        if is_moved and (refusal := why_no_lessons(self._home)):
            return "conflict", f"it is a correction. {refusal}"
        if is_moved and learned and (refusal := why_fixed(self._home, learned)):
            return "conflict", refusal
        if is_moved and learned and self._was_cropped_before(learned.lesson):
            return "conflict", "it came from the inbox, so relabel its lesson, or unlearn it"
        if is_moved or not earlier:
            if not self._has_room_for(image.label):
                return "over_limit", (
                    f"'{image.label}' would be one class more than max_classes, "
                    f"{self._max_classes:,}. Check the labels, or raise it and send again"
                )
            # A correction changes the label, and never what the image is used for.
            spool.add(batch, replace(image, split=earlier[0][1]) if earlier else image)
            return "accepted", None
        if not learned and all(other != batch for *_, other in copies):
            spool.add(batch, image, is_repeat=True)
        label, split, _ = earlier[0]
        if label != image.label:
            return "conflict", (
                f"it is labelled '{image.label}', and the same image came before as '{label}'. "
                f"It stays '{label}'; if that is wrong, {_mending(self._home)}"
            )
        if split != image.split:
            return "conflict", _BOTH_SPLITS.format(split)
        return "duplicate", None

    @cached_property
    def _state(self) -> State:
        return self._home.state()

    @cached_property
    def _labels(self) -> set[str]:
        classes = (known.name for known in self._state.classes)
        return {*self._home.spool.labels(), *self._state.probes, *classes} - {SCENES}

    @cached_property
    def _aliases(self) -> dict[str, str]:
        """A node does not know the id of a paused class, and passes it on as the label."""
        paused = {known.id: known.name for known in self._state.classes if known.paused}
        return paused | self._state.aliases

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings([*self._labels, *self._aliases])

    def _was_cropped_before(self, lesson: int) -> bool:
        """Sent again, such an image is cropped twice, and is not what was learned."""
        setup = self._home.setup()
        is_cropped = setup and setup.preprocessing != setup.preprocessing.uncropped
        return bool(is_cropped) and self._home.lessons.is_from_inbox(lesson)

    def _has_room_for(self, label: str) -> bool:
        if label != SCENES and label not in self._labels:
            if len(self._labels) >= self._max_classes:
                return False
            folded = label.casefold()
            for twin in [other for other in self._labels if other.casefold() == folded][:1]:
                log.warning("'%s' and '%s' differ only in case, and are two classes.", label, twin)
            self._labels.add(label)
        return True


def _mending(home: Home) -> str:
    if why_no_lessons(home):
        return "undo its batch with 'onceseen rollback' or 'onceseen discard', and send it again"
    return "send it again with --correct, or with the header correct=true"
