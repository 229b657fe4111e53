"""How often the answers are right."""

import random
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from benchmarks.support.row import Row
from benchmarks.support.shop import Shop, accuracy_of, ask
from benchmarks.support.traces import photos_found_under
from onceseen_protocol.models.runtime import OnnxEncoder
from tests.support.processes import run, server, wait_until
from tests.support.prometheus import prometheus


def through_the_whole_loop(shop: Shop) -> Iterator[Row]:
    """Kafka, a trainer, an edge node and Prometheus, with the test photos sent as eval images."""
    home, logs = shop.folder(), shop.folder()
    with shop.broker() as broker:
        stream = broker.topic(partitions=1)
        with (
            server("train", "--from", stream, "--home", home, log=logs / "trainer") as trainer,
            server("serve", "--models", trainer.url, log=logs / "edge", cache_dir=logs) as edge,
            prometheus(logs, trainer=trainer.url, edge=edge.url) as query,
        ):
            run("send", shop.grocery, "--to", stream, "--classes-per-batch", 9)
            wait_until(lambda: len(query("onceseen_model_version == 9")) == 2, 3600, pause=1)
            accuracy, forgetting, average = (
                query(f"onceseen_{name}_ratio")[0][1]
                for name in ("accuracy", "forgetting", "average_incremental_accuracy")
            )
            left = photos_found_under(
                home, shop, (shop.photos(shop.train) + shop.photos(shop.test))[::5]
            )
            answers = ask(trainer.url, shop.test)

    overall = accuracy_of(answers, answers)
    yield Row(f"Accuracy on {len(answers):,} test photos", f"{overall:.1%}", "80%", overall >= 0.8)
    untuned = shop.untuned_photos()
    yield Row(f"on the {len(untuned):,} not used to tune", f"{accuracy_of(answers, untuned):.1%}")
    yield Row(
        "In Prometheus: accuracy, forgetting, average incremental accuracy",
        f"{accuracy:.1%}, {forgetting:.1%}, {average:.1%}",
    )
    yield Row("Photos with a trace under the home", str(left), "0", left == 0)

    alone = random.Random(0).sample(sorted(answers), 10)
    same = sum(ask(home, photo) == {photo: answers[photo]} for photo in alone)
    yield Row("Same answer alone as among all photos", f"{same} of 10", "all", same == 10)


def int8_against_float(shop: Shop) -> Iterator[Row]:
    images = shop.pixels(shop.photos(shop.test)[::10])
    int8, exact = (OnnxEncoder(shop.encoder_file(name), threads=2) for name in ("int8", "float32"))
    cosines = [float(np.dot(int8.embed(pixels), exact.embed(pixels))) for pixels in images]
    yield Row(
        f"Cosine of int8 and float embeddings on {len(images)} photos: mean; lowest",
        f"{fmean(cosines):.4f}; {min(cosines):.4f}",
    )
