"""The release gate on real photos: honest batches, and products taught twice."""

import random
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from benchmarks.row import Row
from benchmarks.shop import Shop
from onceseen_protocol.records import LabelledImage, Seal
from onceseen_protocol.settings import load_settings
from onceseen_protocol.streams.folder import FolderStream
from onceseen_trainer.embedding import EmbeddingCache
from onceseen_trainer.home.home import Home
from onceseen_trainer.home.orders import give
from onceseen_trainer.home.setup import set_up
from onceseen_trainer.home.state import Finding
from onceseen_trainer.loop import Loop


class _Trainer:
    """The live loop, with embeddings shared between homes."""

    def __init__(self, folder: Path, cache: EmbeddingCache) -> None:
        self.home, settings = Home(folder, create=True), load_settings(keep_seconds=1)
        set_up(self.home, settings)
        self._loop = Loop(self.home, settings, cache)

    def teach(self, photos: Sequence[Path], label: str | None = None) -> list[Finding]:
        images = (LabelledImage(p.read_bytes(), label or p.parent.name, batch="b") for p in photos)
        with closing(FolderStream(self.home.queue_folder, create="queue")) as queue:
            queue.write(each.to_record() for each in (*images, Seal(schema_version=1, batch="b")))
            updates = list(self._loop.run([queue], drain=True))
        return (self.home.held().update if self.home.held() else updates[0]).findings

    def teach_honestly(self, batches: Sequence[Sequence[Path]], what: str) -> Row:
        findings = []
        for photos in batches:
            findings.append(self.teach(photos))
            if self.home.held():
                give(self.home, "accept")
        passed = sum(not any(finding.holds for finding in each) for each in findings)
        warnings = sum(not finding.holds for each in findings for finding in each)
        measured = f"{passed} of {len(batches)} pass, with {warnings} warnings"
        return Row(what, measured, "all", passed == len(batches))

    def teach_again(self, lessons: dict[str, Sequence[Path]]) -> tuple[int, int]:
        """How many were held, and how many more drew a warning, with the right class named."""
        held = warned = 0
        for name, photos in lessons.items():
            found = [f for f in self.teach(photos, "a second name") if f.rival == name]
            held += any(finding.holds for finding in found)
            warned += bool(found) and not any(finding.holds for finding in found)
            give(self.home, "discard" if self.home.held() else "rollback")
        return held, warned


def both_sides(shop: Shop) -> Iterator[Row]:
    nines = [shop.classes[start : start + 9] for start in range(0, len(shop.classes), 9)]
    halves = {}
    for name in shop.classes:
        photos = shop.photos(shop.train, [name])
        random.Random(name).shuffle(photos)
        halves[name] = photos[::2], photos[1::2]
    # Every third product chose the gate's thresholds.
    products = [name for number, name in enumerate(shop.classes) if number % 3]
    with closing(EmbeddingCache(shop.folder() / "embeddings.db")) as cache:
        whole, half = (_Trainer(shop.folder(), cache) for _ in range(2))
        batches = [shop.photos(shop.train, names) for names in nines]
        yield whole.teach_honestly(batches, "Honest batches of nine products")
        batches = [[photo for name in names for photo in halves[name][0]] for names in nines]
        yield half.teach_honestly(batches, "The same, with half of the photos")

        held, warned = half.teach_again({name: halves[name][1] for name in products})
        measured = f"{held} of {len(products)} held, and {warned} more warned of"
        what = "A product taught again from the other half of its photos"
        yield Row(what, measured, "8 in 10", held >= 0.8 * len(products))
        held, warned = whole.teach_again({n: shop.photos(shop.test, [n]) for n in products})
        measured = f"{held} of {len(products)} held, and {warned} more warned of"
        yield Row("A product taught again from its test photos", measured)
