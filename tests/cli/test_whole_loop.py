import math

import httpx
import pytest

import onceseen
from tests.support.photos import digit
from tests.support.processes import run, server, wait_until
from tests.support.prometheus import lint_problems, prometheus

ODD_NAME = 'crème "brûlée" \\ {x}\nnext'


def test_kafka_to_trainer_to_edge_to_prometheus(
    broker, prometheus_installed, digits, home, tmp_path
):
    stream = broker.topic(partitions=1)
    with (
        server("train", "--from", stream, "--home", home, log=tmp_path / "trainer") as trainer,
        server("serve", "--models", trainer.url, log=tmp_path / "edge") as edge,
        prometheus(tmp_path, trainer=trainer.url, edge=edge.url) as query,
    ):
        [(_, unmeasured)] = wait_until(lambda: query("onceseen_accuracy_ratio"))
        assert math.isnan(unmeasured)

        run("send", digits, "--to", stream, "--classes-per-batch", 2)
        onceseen.send_images([(digit(0, 90), ODD_NAME)], stream)
        wait_until(lambda: len(query("onceseen_model_version == 6")) == 2)

        status = onceseen.status(home)
        assert status.accuracy > 0.7
        assert query("onceseen_accuracy_ratio")[0][1] == pytest.approx(status.accuracy)
        assert query("onceseen_forgetting_ratio")[0][1] == pytest.approx(status.forgetting)
        assert query("onceseen_probe_info")[0][0]["probe"] == "eval"
        by_class = {labels["class"] for labels, _ in query("onceseen_class_forgetting_ratio")}
        assert by_class == {*"0123456789", ODD_NAME}
        assert len(query("onceseen_batch_forgetting_ratio")) == 6

        assert httpx.post(f"{edge.url}/predict", content=digit(7, 0)).json()["label"] == "7"
        wait_until(lambda: query("sum(onceseen_predictions_total) == 1"))
        assert lint_problems(trainer.url) == lint_problems(edge.url) == ""


def test_the_demo_shows_a_growing_table():
    rows = [line.split() for line in run("demo").stdout.splitlines() if "%" in line]
    assert [row[:2] for row in rows] == [[str(n), str(2 * n)] for n in range(1, 6)]
    assert float(rows[-1][3].rstrip("%")) > 70
    assert rows[-1][5] == "v5:"
