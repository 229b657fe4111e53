"""From a cashier's choice to live accuracy and a lesson."""

import base64
import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import numpy as np
from PIL import Image, ImageFilter
from prometheus_client import CollectorRegistry, generate_latest

import onceseen
from onceseen_edge import feedback, live
from onceseen_edge.served import served_by
from onceseen_edge.service import running_node
from onceseen_trainer.pipeline.settings import load_settings
from tests.support.api import api
from tests.support.parts import plate
from tests.support.photos import counts, digit, drain, noise
from tests.support.processes import free_port, metrics, samples, wait_until
from tests.support.scenes import tray
from tests.support.sightings import KNOWN, RED, swatch


@contextmanager
def node(**given):
    settings = load_settings(port=free_port(), **given)
    with (
        running_node(served := served_by(settings), settings, listens=True) as running,
        httpx.Client(base_url=f"http://127.0.0.1:{settings.port}") as client,
    ):
        wait_until(lambda: all(each.follower.model for each in served))

        def ask(photo, **query):
            return client.post("/predict", content=photo, params=query).json()

        def tell(answer, label, **more):
            return client.post("/feedback", json={"id": answer["id"], "label": label, **more})

        yield SimpleNamespace(
            url=str(client.base_url), client=client, ask=ask, tell=tell, running=running
        )


def test_corrections_are_counted_bounded_gathered_by_camera_and_undone_by_source(
    colours_home, home
):
    shutil.copytree(colours_home, home)
    with node(home=home, feedback="stream", corrections_per_minute=5) as edge:
        answer = edge.ask(swatch(KNOWN[9], 500), camera="till 1")
        right = edge.tell(answer, answer["class_id"]).json()
        assert (right["label"], right["right"], right["teaches"]) == ("9", True, False)
        assert edge.tell(answer, 9).json() == right
        assert edge.tell(answer, 3).status_code == 409
        cameras = ["till 1"] * 3 + ["till 2"] * 4
        said = [edge.tell(edge.ask(swatch(RED, n), camera=c), "Red") for n, c in enumerate(cameras)]
        assert [each.json()["teaches"] for each in said] == [True] * 5 + [False] * 2
        found = metrics(edge)
    by_camera = {
        k[1:]: v for k, v in found.items() if k[0] == "onceseen_camera_feedback_total" and v
    }
    assert sorted(by_camera.values()) == [1, 3, 4]
    assert found["onceseen_class_feedback_total", "9", "onceseen", "right"] == 1

    status = drain(home, "stream")
    assert (counts(status)["Red"], status.classes[-1].probe_images) == (5, 0)
    assert [each.source for each in onceseen.lessons(home)[1:]] == [
        "feedback:till 1",
        "feedback:till 2",
    ]
    assert counts(onceseen.undo(home=home, source="feedback:till 1"))["Red"] == 2
    assert "Red" not in counts(onceseen.undo(home=home, source="feedback"))


def test_an_unlikely_correction_teaches_only_when_it_comes_again(colours_home):
    with node(home=colours_home, feedback="stream") as edge:
        ranked = [each["label"] for each in edge.ask(swatch(KNOWN[0], 1), top=10)["top"]]
        labels = ranked[1], ranked[-1], ranked[-1]
        said = [edge.tell(edge.ask(swatch(KNOWN[0], 1), top=1), label).json() for label in labels]
    assert [each["teaches"] for each in said] == [True, False, True]


def test_frames_are_held_only_briefly_within_a_bound_and_if_feedback_is_on(
    colours_home, monkeypatch
):
    with node(home=colours_home) as edge:
        assert "--feedback" in edge.tell(edge.ask(swatch(RED, 0)), "Red").json()["error"]
    monkeypatch.setattr(feedback, "MOST_FRAME_BYTES", len(swatch(RED, 0)) + 1000)
    with node(home=colours_home, feedback="stream", feedback_seconds=2) as edge:
        first, second, third = (edge.ask(swatch(RED, number)) for number in range(3))
        assert "made room" in edge.tell(first, "Red").json()["message"]
        assert edge.tell(third, "Red").json()["teaches"]
        for body in (b"{", b'{"id": 3}', b'{"id": "%s", "label": " "}' % second["id"].encode()):
            assert edge.client.post("/feedback", content=body).status_code == 400
        wait_until(lambda: not edge.running.feedback._framed, 10)
        expired = edge.tell(second, "Red")
        assert (expired.status_code, "within 2 seconds" in expired.text) == (410, True)


def test_one_node_serves_three_tasks_and_each_correction_reaches_its_model(
    colours_home, trays, station
):
    shutil.copytree(colours_home, "colours")
    shutil.copytree(colours_home, "twin")
    models = {name: name for name in ("colours", "twin", "trays", "station")} | {"stray": "twin"}
    with (
        api("--homes", ".", model="station", gather_seconds=0.2) as client,
        node(models=models, feedback=client.trainer.url) as edge,
    ):
        first, second, *_ = (each.follower.model.encoder for each in edge.running.served.values())
        assert first is second
        assert "model=NAME" in edge.ask(swatch(RED, 0))["error"]
        assert edge.client.get("/v2/models/twin/ready").json()["name"] == "twin"
        # The trainer has no such model, and refuses this one.
        edge.tell(edge.ask(swatch(RED, 0), model="stray"), "Red")
        edge.tell(edge.ask(swatch(RED, 0), model="twin"), "Red")
        scene = edge.ask(tray(300)[0], model="trays")
        assert edge.tell(scene, "odd", object=99).status_code == 400
        edge.tell(scene, "odd", object=2)
        part = edge.tell(edge.ask(plate(50, "rust")[0], model="station"), "rust").json()
        assert (part["right"], part["teaches"]) == (True, True)
        for name, label in {"twin": "Red", "trays": "odd", "station": "rust"}.items():
            client.trainer.wait_for(f"{name}: Published version .*: 1 image")
            assert counts(onceseen.status(name))[label] == 1
    assert onceseen.status("colours").version == 1


def test_a_node_takes_its_models_name_from_the_trainers_address():
    (served,) = served_by(load_settings(models="https://127.0.0.1:9/shops/models/east/"))
    assert (served.name, served.trainers_name) == ("onceseen", "east")


def test_a_request_chooses_how_many_candidates_and_among_which_classes(edge):
    photo, url = digit(7, 0), f"{edge.url}/predict"
    text, wanted = base64.b64encode(photo).decode(), {"top": 9, "classes": ["1", "4", "Kiwi"]}
    tensor = {"name": "image", "shape": [1], "datatype": "BYTES", "data": [text]}
    answers = [
        httpx.post(url, content=photo, params=wanted).json(),
        httpx.post(f"{url}?top=9&classes=1,4", content=photo).json(),
        httpx.post(url, files={"image": photo}, data=wanted).json(),
        httpx.post(url, data={"camera": text, **wanted}).json(),
        httpx.post(url, json={"image": text, **wanted}).json(),
    ]
    assert len({each["id"] for each in answers}) == 5
    assert all(each["top"] == answers[0]["top"] for each in answers)
    assert {each["label"] for each in answers[0]["top"]} == {"1", "4"}
    assert round(sum(each["confidence"] for each in answers[0]["top"]), 3) == 1
    infer = {"inputs": [tensor], "parameters": wanted, "outputs": [{"name": "label"}]}
    (output,) = httpx.post(f"{edge.url}/v2/models/onceseen/infer", json=infer).json()["outputs"]
    assert output["data"] == [answers[0]["label"]]
    assert len(httpx.post(f"{url}?top=9", content=photo).json()["top"]) == 9
    for query in ("top=0", "top=x", "top=101", "classes=Kiwi"):
        assert httpx.post(f"{url}?{query}", content=photo).status_code == 400


def test_a_dark_a_blurred_and_a_frozen_camera_show_and_the_series_are_bounded():
    watching = live.LiveMetrics("m", registry := CollectorRegistry())
    for seed in range(8):
        sharp = noise(seed, 224)
        blurred = np.asarray(Image.fromarray(sharp).filter(ImageFilter.GaussianBlur(1.5)))
        for name, pixels in {
            "well": sharp,
            "dark": sharp // 10,
            "blurred": blurred,
            "frozen": noise(0),
        }.items():
            watching.look_at(name, pixels, False, False)
    labels = [str(number) for number in range(300)]
    for number, label in enumerate(labels):
        watching.count(
            SimpleNamespace(home_id="h", version=number, labels=labels), label, label, True
        )
    found = samples(generate_latest(registry).decode())
    cameras = "well", "dark", "blurred", "frozen"
    assert [found["onceseen_camera_pictures_total", c, "dark", "m"] for c in cameras] == [
        0,
        8,
        0,
        0,
    ]
    assert [found["onceseen_camera_frozen_seconds", c, "m"] > 0 for c in cameras] == [0, 0, 0, 1]
    sharp, blurred = (found["onceseen_camera_sharpness_total", c, "m"] for c in ("well", "blurred"))
    assert blurred < sharp / 2
    for name, most, total in [("", 5, 5), ("class_", 101, 300), ("camera_", 47, 300)]:
        series = [v for k, v in found.items() if k[0] == f"onceseen_{name}feedback_total"]
        assert (len(series), sum(series)) == (2 * most, total)
