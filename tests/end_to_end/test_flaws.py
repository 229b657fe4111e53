"""Using a model that inspects parts."""

import base64
import io
import json
from pathlib import Path

import httpx
import numpy as np
import onnxruntime
import pytest
from PIL import Image

import onceseen
from onceseen_protocol.images import Preprocessing
from onceseen_protocol.images.views import views_of
from tests.support.parts import labels, plate, plates, write_plates
from tests.support.photos import drain, teach
from tests.support.processes import run, server, wait_until
from tests.support.prometheus import panel_queries, prometheus
from tests.support.scratches import write_station
from tests.support.video import write_video


def test_a_node_flags_parts_for_the_inbox_and_the_dashboard(
    station, prometheus_installed, tmp_path
):
    tests = plates("a", [100], split="eval") + plates("b", [101], "rust", split="eval")
    threshold = teach(station, tests + plates("c", [30])).products[0].threshold
    shared, data = {"unknowns": "unknowns", "captures_per_minute": 999}, plate(900, "rust")[0]
    with (
        server("train", "--home", station, log=Path("trainer"), **shared) as trainer,
        server("serve", "--home", station, log=Path("node"), **shared) as node,
        prometheus(tmp_path, trainer=trainer.url, node=node.url) as query,
        httpx.Client(base_url=node.url) as client,
    ):
        node.wait_for("Serving version")
        for photo in (data, plate(901, "mould")[0], plate(0)[0], data):
            answer = client.post("/predict", content=photo).json()
        assert (answer["flawed"], answer["label"]) == (True, "unknown")
        image = {"name": "image", "datatype": "BYTES", "shape": [1]}
        asked = {"inputs": [image | {"data": [base64.b64encode(data).decode()]}]}
        outputs = client.post("/v2/models/onceseen/infer", json=asked).json()["outputs"]
        found = {each["name"]: each["data"][0] for each in outputs}
        assert (found["flawed"], json.loads(found["regions"])) == (True, answer["regions"])
        assert found["flaw_score"] == answer["flaw_score"] > 1

        wait_until(lambda: onceseen.status(station).sightings == 2)
        (group,) = onceseen.inbox(station)
        onceseen.inbox_name(group.sightings[:1], "rust", station)
        onceseen.inbox_name(group.sightings[1:], "good", station)

        ((series, _),) = wait_until(lambda: query("onceseen_auroc_ratio"))
        for expression in panel_queries(series["instance"], "flaws"):
            wait_until(
                lambda own=expression: (
                    client.post("/predict", content=plate(0)[0])
                    and np.isfinite([value for _, value in query(own)]).any()
                )
            )
    assert labels(station, "rust") == {"rust"}
    assert not onceseen.Predictor(station).predict(plate(901, "mould")[0]).flawed
    # A photo from the inbox is no typical good part, and so does not set the threshold.
    assert onceseen.status(station).products[0].threshold < 1.2 * threshold


def test_predict_draws_a_heat_map_and_evaluate_counts_every_kind(station):
    teach(station, plates("a", [50], "rust"))
    for seed, mark in enumerate([None, "rust", "ink"]):
        write_plates(Path("photos", mark or "good"), [seed, 900 + seed][bool(mark) :], mark)
    said = run("predict", "photos/ink", "--home", station, "--draw", "drawn").stdout
    assert said.startswith("flawed: unknown")
    picture, box = Image.open("drawn/902.jpg"), plate(902, "ink")[1]
    red, _, blue = picture.getpixel(tuple(np.reshape(box, (2, 2)).mean(axis=0) * picture.size))
    assert red > 170 > blue
    found = json.loads(run("evaluate", "photos", "--home", station, "--json").stdout)
    assert (found["auroc"], found["missed"], found["flawed_images"]) == (1, 0, 2)
    assert (found["false_alarms"], found["versions"]) == (0, [1, 2])


@pytest.mark.parametrize("products", [["steel"], ["steel", "brass"]])
def test_an_exported_file_gives_a_nodes_verdicts(station, products):
    teach(station, plates("a", range(30, 38), product=products[-1]) + plates("b", [50], "rust"))
    session = onnxruntime.InferenceSession(*onceseen.export("model.onnx", station / "models"))
    facts = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    predictor = onceseen.Predictor(station)
    for data, _ in (plate(900, m, p, (224, 400)) for m in (None, "rust", "ink") for p in products):
        tiles = np.stack(
            [v.pixels for v in views_of(data, Preprocessing(**facts["preprocessing"]))]
        )
        (flawed,), (score,), (label,), patches = session.run(None, {"pixels": tiles})
        own = predictor.predict(data)
        assert (flawed, [*facts["labels"], "unknown"][label]) == (own.flawed, own.label)
        assert (score, patches.shape) == (pytest.approx(own.flaw_score, abs=0.001), (2, 16, 16))
    onceseen.export(None, station / "models", triton="triton")
    assert "TYPE_INT64" in Path("triton/onceseen/config.pbtxt").read_text()


def test_watch_reports_each_flawed_part(station):
    teach(station, plates("a", [50], "rust"), reject_budget=0)
    frames = [Image.open(io.BytesIO(plate(0, mark)[0])) for mark in (None, "rust", None)]
    write_video(Path("belt.mp4"), [(frame, 1) for frame in frames])
    events = list(onceseen.watch("belt.mp4", home=station))
    assert [each["label"] for each in events] == ["good", "rust", "good"]


def test_a_data_set_and_a_recording_replay(inspecting):
    for product in ("brass", "steel"):
        write_plates(Path("set", product, "train/good"), range(10), product=product)
        write_plates(Path("set", product, "test/good"), range(100, 104), product=product)
        write_plates(Path("set", product, "test/ink"), range(110, 113), "ink", product=product)
    (of_set,) = onceseen.replay("set", "results")
    assert [task.images for task in of_set.tasks] == [10, 10]
    assert (of_set.auroc, of_set.missed, of_set.forgetting, of_set.good_images) == (1, 0, 0, 8)
    report = Path("results/report.html").read_text()
    assert "AUROC 1.000" in report
    assert "Confusion matrix" not in report
    onceseen.send("set", "stream")
    (of_stream,) = onceseen.replay("stream", "again")
    assert of_stream.false_alarms == drain(Path("home"), "stream").false_alarms


def test_the_real_encoder_finds_a_hairline_through_kafka(data, broker, home, monkeypatch):
    """On a real photo of a carton. Real cracks are not free to use, and are in the benchmarks."""
    monkeypatch.delenv("ONCESEEN_ENCODER")
    carton = min((data / "grocery/train/Arla-Standard-Milk").iterdir())
    write_station(Path("set"), [carton], seed=0, good=20, bad=0, tests=12)
    stream, good = broker.topic(partitions=1), "Arla-Standard-Milk-good"
    onceseen.send("set", stream, task="flaws", good=good)
    status = drain(home, stream, task="flaws", good=good)
    assert status.auroc > 0.9
    assert status.false_alarms < 0.25 > status.missed
