"""Telling look-alikes apart: products by adaptation and pooling, and parts by a scratch."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import fmean

from benchmarks.support.clients import Client, in_turns
from benchmarks.support.nodes import node, some_photos
from benchmarks.support.row import Row
from benchmarks.support.shop import Shop, accuracy_of, ask
from tests.support.processes import run
from tests.support.scratches import write_station

# `inspection` was tuned on products 5, 25, 45 and 65, with another seed.
_PARTS = slice(12, None, 12)


def adaptation(shop: Shop) -> Iterator[Row]:
    homes = {"centred": shop.folder(), "centred, adapted to the first nine classes": shop.folder()}
    for (name, home), more in zip(homes.items(), ([], ["--adapt"]), strict=True):
        flags = "--classes-per-batch", 9, "--preset", "centred", *more
        run("learn", shop.train, "--home", home, *flags)
        answers = ask(home, shop.test)
        whole, untuned = (accuracy_of(answers, each) for each in (answers, shop.untuned_photos()))
        yield Row(name, f"{whole:.1%}, and {untuned:.1%} untuned", "84%", untuned >= 0.84)
    photos = some_photos(shop, 10)
    with ExitStack() as stack:
        clients = [Client(stack.enter_context(node(shop, home)).url) for home in homes.values()]
        before, after = in_turns(*(partial(each.latency, photos) for each in clients), turns=11)
    yield Row("One request, adapted against not", f"{after / before:.2f} times")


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
            f"balanced {fmean([good, bad]):.1%}: {good:.1%} of good, {bad:.1%} of scratched",
        )
