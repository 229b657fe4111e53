"""For objects and flaws, a data set's photos as a replay's batches."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from onceseen_protocol.datasets import DataSet
from onceseen_protocol.datasets.photos import Example
from onceseen_protocol.errors import BadImageError, OnceseenError
from onceseen_protocol.images import fit_within
from onceseen_protocol.parallel import map_in_threads
from onceseen_protocol.records import LabelledImage, Record, Seal
from onceseen_protocol.sending import Outgoing, in_groups
from onceseen_protocol.streams.interface import Delivery
from onceseen_protocol.text import natural_key
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.replay.feed import Feed


class WholePhotos:
    def __init__(self, data: DataSet, name: str, settings: TrainerSettings) -> None:
        self._data, self._name, self._settings = data, name, settings
        examples = data.without_validation()
        self._train = [each for each in examples if each.split == "train"]
        self._test = [each for each in examples if each.split == "eval"]
        if not (self._train and self._test):
            raise OnceseenError(
                f"To replay {settings.task}, {name} needs training photos and test photos."
            )
        self.classes = sorted({n for each in self._train for n in each.labels}, key=natural_key)
        records = map_in_threads(partial(self._record, ""), self._whole(examples), settings.threads)
        digests = (hashlib.sha256(r.value + repr(r.headers).encode()).digest() for r in records)
        self.fingerprint = hashlib.sha256(b"".join(sorted(digests))).hexdigest()

    def by_classes(self, tasks: Sequence[Sequence[int]]) -> Feed:
        """A task's photos box only its own classes. The test photos come whole, with the first."""
        groups = [[self.classes[target] for target in task] for task in tasks]
        batches = in_groups(self._data, self._train, groups, False)
        batches[0] += self._whole(self._test)
        return self._feed(batches)

    def by_products(self, lessons: int) -> Feed:
        """Each product's good photos in so many lessons, and then each kind of flaw. A product's
        test photos come with its first lesson."""
        good, kinds = defaultdict[str, list[Example]](list), defaultdict[str, list[Example]](list)
        for each in self._train:
            is_good = each.label == self._data.good
            (good[each.photo.product] if is_good else kinds[each.label]).append(each)
        batches: list[list[Example]] = []
        for product, own in good.items():
            rows = np.array_split(range(len(own)), min(lessons, len(own)))
            first, *later = ([own[row] for row in some] for some in rows)
            batches += [first + [e for e in self._test if e.photo.product == product], *later]
        return self._feed([*map(self._whole, [*batches, *kinds.values()])])

    def _whole(self, examples: Sequence[Example]) -> list[Outgoing]:
        return in_groups(self._data, examples, [[n for e in examples for n in e.labels]], False)[0]

    def _feed(self, batches: Sequence[Sequence[Outgoing]]) -> Feed:
        lines = [(f"task {n}", each) for n, own in enumerate(batches, 1) for each in (*own, None)]

        def fetch(offsets: range) -> Iterable[Delivery]:
            return [Delivery(self._record(*lines[at]), 0, at, 0) for at in offsets]

        return Feed(self._name, len(lines), fetch)

    def _record(self, batch: str, image: Outgoing | None) -> Record:
        if image is None:
            return Seal(schema_version=1, batch=batch).to_record()
        try:
            data = fit_within(image.read(), self._settings.max_record_bytes)
        except BadImageError:
            # The trainer skips it, and the report counts it.
            data = b""
        return LabelledImage(data, image.label, image.split, batch, boxes=image.boxes).to_record()
