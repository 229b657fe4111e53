"""The same photos must give the same model, however they arrive."""

import random
from collections.abc import Iterator
from pathlib import Path

import onceseen
from benchmarks.support.row import Row
from benchmarks.support.shop import Shop, ask
from tests.support.photos import counts
from tests.support.processes import run


def under_other_orders(shop: Shop) -> Iterator[Row]:
    shuffled = random.Random(0).sample(shop.classes, len(shop.classes))
    groups = _in_nines(shuffled)
    photos = shop.photos(shop.train)
    for what, parts, classes_per_batch in [
        ("another class order", [shop.photos(shop.train, group) for group in groups], 9),
        ("one class per batch", [photos], 1),
        ("each class in two halves", [photos[::2], photos[1::2]], 9),
    ]:
        home = shop.folder()
        for part in parts:
            folder = shop.copy_of(part)
            run("learn", folder, "--home", home, "--classes-per-batch", classes_per_batch)
        share = _share_of_same_labels(shop, home)
        yield Row(f"Same label with {what}", f"{share:.2%}", "99.5%", share >= 0.995)


def under_other_streams(shop: Shop) -> Iterator[Row]:
    with shop.broker() as broker:
        for what, partitions, groups in [
            ("Kafka, one partition", 1, [shop.classes]),
            ("Kafka, three partitions", 3, [shop.classes]),
            ("Kafka, restarting between batches", 1, _in_nines(shop.classes)),
        ]:
            home, stream = shop.folder(), broker.topic(partitions)
            for group in groups:
                folder = shop.copy_of(shop.photos(shop.train, group))
                run("send", folder, "--to", stream, "--classes-per-batch", 9)
                run("train", "--from", stream, "--home", home, "--once")
            alike = counts(onceseen.status(home)) == counts(onceseen.status(shop.home))
            share = _share_of_same_labels(shop, home)
            yield Row(
                f"{what}, against the folder stream",
                f"{'same' if alike else 'other'} classes and counts; {share:.2%} same labels",
                "the same",
                alike and share == 1,
            )


def _in_nines(names: list[str]) -> list[list[str]]:
    return [names[start : start + 9] for start in range(0, len(names), 9)]


def _share_of_same_labels(shop: Shop, home: Path) -> float:
    answers = ask(home, shop.test)
    return sum(answers[p]["label"] == a["label"] for p, a in shop.answers.items()) / len(answers)
