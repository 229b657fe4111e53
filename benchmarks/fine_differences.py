"""Telling look-alikes apart: products by adaptation and pooling, and parts by a scratch."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks.row import Row
from benchmarks.shop import Shop, accuracy_of, ask
from tests.support.processes import run
from tests.support.scratches import write_station

# `inspection` was tuned on products 5, 25, 45 and 65, with another seed.
_PARTS = slice(12, None, 12)


def _test_accuracy(shop: Shop, name: str, *flags: object) -> Row:
    home = shop.folder()
    run("learn", shop.train, "--home", home, "--classes-per-batch", 9, *flags)
    answers = ask(home, shop.test)
    accuracy, untuned = (accuracy_of(answers, each) for each in (answers, shop.untuned_photos()))
    return Row(name, f"{accuracy:.1%}, and {untuned:.1%} untuned", "84%", untuned >= 0.84)


def adaptation(shop: Shop) -> Iterator[Row]:
    yield _test_accuracy(shop, "centred", "--preset", "centred")
    yield _test_accuracy(shop, "centred, adapted to nine classes", "--preset", "centred", "--adapt")


def scratches(shop: Shop) -> Iterator[Row]:
    photos = [min(product.iterdir()) for product in sorted(shop.train.iterdir())[_PARTS]]
    station = write_station(shop.folder(), photos, seed=1)
    for method in ("inspection", "prototype"):
        home = shop.folder()
        run(
            "learn", station / "train", "--home", home, "--classes-per-batch", 2, "--method", method
        )
        answers = ask(home, station / "test")
        good, bad = (
            accuracy_of(answers, [p for p in answers if Path(p).parent.name.endswith(state)])
            for state in ("good", "scratched")
        )
        yield Row(
            f"{method} on {len(photos)} parts, each taught from 80 good and 8 scratched photos",
            f"balanced accuracy {fmean([good, bad]):.1%}: {good:.1%} of good, {bad:.1%} of scratched",
        )
