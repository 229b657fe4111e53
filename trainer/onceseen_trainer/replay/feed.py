"""A finished run of records, as a stream that the trainer's collector can read."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from onceseen_protocol.parallel import map_in_threads
from onceseen_protocol.records import LabelledImage, Record, Seal, Split
from onceseen_protocol.streams.interface import Delivery, Positions
from onceseen_trainer.replay.sources.dataset import DataSet


class Feed:
    id = "replay"

    def __init__(
        self, name: str, length: int, fetch: Callable[[range], Iterable[Delivery]]
    ) -> None:
        self.name = name
        self._offsets = range(length)
        self._fetch = fetch
        self._next = 0

    def __len__(self) -> int:
        return len(self._offsets)

    def refresh(self) -> bool:
        return False

    def seek(self, positions: Positions) -> Positions:
        self._next = positions.get(0, 0)
        return {0: self._next}

    def read(self, limit: int) -> list[Delivery]:
        wanted = self._offsets[self._next : self._next + limit]
        self._next += len(wanted)
        return list(self._fetch(wanted))

    def caught_up(self) -> bool:
        return self._next >= len(self._offsets)

    def acknowledge(self, positions: Positions) -> None:
        """A replay leaves its source as it is."""

    def close(self) -> None:
        """The source outlives the feeds of all seeds."""


def feed_of_tasks(dataset: DataSet, tasks: Sequence[Sequence[int]], threads: int) -> Feed:
    """One sealed batch per task: each class's training and test images, and then the seal."""
    splits: tuple[Split, Split] = ("train", "eval")
    parts = (dataset.train, dataset.test)
    # One line per record: its task, its part, its class and its row. A seal has the part -1.
    lines = []
    for task, targets in enumerate(tasks):
        for target in targets:
            for index, part in enumerate(parts):
                rows = part.rows[part.targets == target]
                lines.append(np.column_stack(np.broadcast_arrays(task, index, target, rows)))
        lines.append(np.array([[task, -1, 0, 0]]))
    table = np.concatenate(lines)

    def record(offset: int) -> Record:
        task, index, target, row = table[offset].tolist()
        batch = f"task {task + 1}"
        if index < 0:
            return Seal(schema_version=1, batch=batch).to_record()
        image = parts[index].read(row)
        return LabelledImage(image, dataset.classes[target], splits[index], batch).to_record()

    def fetch(offsets: range) -> Iterable[Delivery]:
        return map_in_threads(lambda at: Delivery(record(at), 0, at, 0), offsets, threads)

    return Feed(dataset.name, len(table), fetch)
