"""Turning a batch's embeddings into the parts that a lesson keeps, or that a correction moves."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from onceseen_protocol.models.runtime import Floats
from onceseen_protocol.records import Split
from onceseen_trainer.home.images import SCENES, SHAPES, LearnedImages
from onceseen_trainer.home.parts import Part, Rows
from onceseen_trainer.learners.contract import Subtractive, Summing
from onceseen_trainer.pipeline.draft import Moves
from onceseen_trainer.pipeline.embed import Embedded
from onceseen_trainer.pipeline.probes import HELD_OUT_IMAGES
from onceseen_trainer.pipeline.total import Total


@dataclass(frozen=True)
class Summariser:
    total: Total
    # As in a closed batch.
    frames: frozenset[bytes]
    may_hold_out: bool

    def held_out(self, train: Embedded, rows: list[int]) -> Rows:
        """A video's frame is never held out, since its other frames go on teaching."""
        if not (self.may_hold_out and isinstance(self.total.learner, Subtractive)):
            return {}
        stills = [row for row in rows if train.images.hashes[row] not in self.frames]
        return train.lowest(stills, HELD_OUT_IMAGES)

    def lesson(
        self, train: Embedded, eval: Embedded, altered: Mapping[str, Floats]
    ) -> Iterator[tuple[str, Part]]:
        taught, measured = train.images.rows_by_label(), eval.images.rows_by_label()
        for label in taught | measured:
            part = self._part(label, "train", train, taught[label]).plus(
                self._part(label, "eval", eval, measured[label])
            )
            yield label, replace(part, altered=altered.get(label))
        yield SHAPES, Part(tally=train.shapes().get(None))

    def moves(self, corrections: Embedded, learned: LearnedImages) -> dict[int, Moves]:
        """By lesson. Given an image again, its embedding is the one that was learned."""
        moves: dict[int, Moves] = defaultdict(Moves)
        groups: dict[tuple[int, bool, str, Split], list[int]] = defaultdict(list)
        for row, digest in enumerate(corrections.images.hashes):
            old = learned.find(digest)
            assert old
            moves[old.lesson].hashes.add(digest)
            groups[old.lesson, False, old.label, old.split].append(row)
            if label := corrections.images.labels[row]:
                groups[old.lesson, True, label, old.split].append(row)
        for (lesson, joins, label, split), rows in groups.items():
            parts = moves[lesson].joining if joins else moves[lesson].leaving
            parts[label] = parts.get(label, Part()).plus(
                self._part(label, split, corrections, rows)
            )
        for number, tally in corrections.shapes().items():
            moves[number or 0].leaving[SHAPES] = Part(tally=tally)
        return moves

    def _part(self, label: str, split: Split, given: Embedded, rows: list[int]) -> Part:
        if split == "eval":
            return Part(None, {"eval": given.lowest(rows, self.total.probes.most(label, "eval"))})
        if label == SCENES:
            return Part(tally=given.tally(rows))
        assert isinstance(self.total.learner, Summing)
        statistics = self.total.learner.summarise(given.embeddings, rows)
        return Part(statistics, {"held_out": self.held_out(given, rows)}, None, given.tally(rows))
