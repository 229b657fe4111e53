"""What `export --triton` writes, unchanged, in a Triton server."""

import json
from pathlib import Path

import httpx
import numpy as np
import onnx
import pytest
from tritonclient.http import InferInput, InferRequestedOutput

import onceseen
from onceseen_protocol.images.views import views_of
from onceseen_protocol.models.manifest import Preprocessing
from tests.support.parts import plate, plates
from tests.support.photos import digit, teach
from tests.support.processes import server, wait_until
from tests.support.scenes import THREE, tray
from tests.targets.triton import install, serving


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    return install(tmp_path_factory.mktemp("triton"))


def exported(home, **options):
    """Gives the labels, and how to prepare a picture."""
    (file,) = onceseen.export(triton="models", home=home, **options)
    facts = {each.key: json.loads(each.value) for each in onnx.load(file).metadata_props}
    return facts["labels"], Preprocessing(**facts["preprocessing"])


def inputs(pictures, how):
    pixels = np.stack([view.pixels for picture in pictures for view in views_of(picture, how)])
    return [InferInput("pixels", list(pixels.shape), "UINT8").set_data_from_numpy(pixels)]


def ask(client, pictures, how):
    """Also checks each output against config.pbtxt, as NVIDIA's own backend would."""
    result, outputs = client.infer("onceseen", inputs(pictures, how)), {}
    for declared in client.get_model_metadata("onceseen")["outputs"]:
        name, given = declared["name"], result.get_output(declared["name"])
        assert given["datatype"] == declared["datatype"]
        assert all(a in (-1, b) for a, b in zip(declared["shape"], given["shape"], strict=True))
        outputs[name] = result.as_numpy(name)
    return outputs


def best_label(client, picture, how):
    """By Triton's own classification, which reads labels.txt and takes a batch for one picture."""
    best = InferRequestedOutput("confidences", class_count=1)
    result = client.infer("onceseen", inputs([picture], how), outputs=[best])
    return result.as_numpy("confidences").item().decode().split(":", 2)[2]


def test_triton_gives_a_nodes_answers(triton, shop):
    photos = [photo.read_bytes() for photo in shop.photos]
    with server("serve", "--home", shop.home, log=Path("node.log")) as node:
        node.wait_for("Serving version")
        own = [httpx.post(f"{node.url}/predict", content=photo).json() for photo in photos]
    labels, how = exported(shop.home)
    with serving(triton, "models") as client:
        print("Triton", client.get_server_metadata()["version"])
        answers = [ask(client, [photo], how) for photo in photos]
        named = [best_label(client, photo, how) for photo in photos]
    assert named == [labels[each["confidences"].argmax()] for each in answers]
    assert named == [each["label"] for each in own]
    assert [each["unknown"].item() for each in answers] == [each["unknown"] for each in own]
    pairs = zip(answers, own, strict=True)
    gap = max(abs(theirs["confidences"].max() - ours["confidence"]) for theirs, ours in pairs)
    print(f"{len(photos)} photos have a node's answers. Confidences differ by at most {gap:.4f}.")
    assert gap < 0.001


def test_a_float_model_takes_a_batch_and_triton_follows_a_new_export(triton, learned_home):
    photos = [digit(value, 120) for value in (1, 7, 9)]
    _, how = exported(learned_home, pin_version=1)
    with serving(triton, "models") as client:
        assert ask(client, photos, how)["confidences"].shape == (3, 2)
        labels, _ = exported(learned_home)
        wait_until(lambda: client.is_model_ready("onceseen", "5"))
        wait_until(lambda: not client.is_model_ready("onceseen", "1"))
        own = [each.label for each in map(onceseen.Predictor(learned_home).predict, photos)]
        assert [labels[row.argmax()] for row in ask(client, photos, how)["confidences"]] == own
        assert [best_label(client, photo, how) for photo in photos] == own


def test_objects_are_found_as_on_a_node_also_where_there_are_none(triton, trays):
    labels, how = exported(trays)
    predictor = onceseen.Predictor(trays)
    with serving(triton, "models") as client:
        for names in (THREE, ()):
            picture, _ = tray(900, names)
            answer, own = ask(client, [picture], how), predictor.predict(picture)
            assert len(answer["boxes"]) == len(own.objects) == 2 * len(names)
            assert answer["counts"].tolist() == [own.counts.get(name, 0) for name in labels]


def test_parts_are_judged_as_on_a_node(triton, station):
    teach(station, plates("a", [50], "rust"))
    labels, how = exported(station)
    predictor = onceseen.Predictor(station)
    with serving(triton, "models") as client:
        for mark in (None, "rust"):
            picture, _ = plate(900, mark, size=(224, 400))
            answer, own = ask(client, [picture], how), predictor.predict(picture)
            assert answer["flawed"].item() == own.flawed == bool(mark)
            assert [*labels, "unknown"][answer["label"].item()] == own.label
            assert answer["flaw_score"].item() == pytest.approx(own.flaw_score, abs=0.001)
