"""Real pretrained encoders on real photos."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import onceseen
from onceseen import OnceseenError
from onceseen_protocol.images import Preprocessing, decode
from onceseen_protocol.models.runtime import OnnxEncoder
from onceseen_protocol.models.store import FolderStore, file_name, read_pointer, read_release
from onceseen_trainer.encoders.source import find_weights, identify
from onceseen_trainer.pipeline.settings import TrainerSettings
from tests.support.manual import example
from tests.support.photos import blank_frames, encoded, noise, sealed_digits, teach
from tests.support.processes import predictions, run
from tests.support.scratches import write_station
from tests.support.video import write_video

pytestmark = pytest.mark.slow

CLASSES = ["Avocado", "Banana", "Bravo-Apple-Juice", "Granny-Smith", "Kiwi", "Lemon", "Lime"]
CLASSES += ["Oatly-Oat-Milk", "Orange", "Red-Bell-Pepper"]


@pytest.fixture(scope="module")
def groceries(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("groceries")
    for split, count in {"train": 15, "test": 10}.items():
        for name in CLASSES:
            (folder / split / name).mkdir(parents=True)
            for photo in sorted((data / "grocery" / split / name).iterdir())[:count]:
                shutil.copy(photo, folder / split / name)
    return folder


@pytest.fixture(scope="module")
def shop(tmp_path_factory, groceries):
    home = tmp_path_factory.mktemp("shop")
    onceseen.learn(groceries, home, classes_per_batch=5, encoder="facebook/dinov2-small")
    return home


def test_the_default_encoder_tells_groceries_apart(shop):
    assert onceseen.status(shop).accuracy >= 0.9


def test_what_is_no_grocery_is_unknown_and_most_groceries_are_not(shop, groceries, data):
    predictor = onceseen.Predictor(shop)
    unseen = [encoded(noise(0)), data / "odd-files" / "pillow" / "hopper.jpg", *blank_frames()]
    assert all(predictor.predict(image).unknown for image in unseen)
    known = sorted(groceries.glob("test/*/*"))[::5]
    assert sum(predictor.predict(photo).unknown for photo in known) <= 3


def test_a_first_day_with_few_classes_and_no_eval_photos(data, home):
    """The first four products are apples, and look alike."""
    for split, count in {"train": 20, "test": 8}.items():
        for name in ("Golden-Delicious", "Granny-Smith", "Pink-Lady", "Red-Delicious"):
            Path(split, name).mkdir(parents=True)
            for photo in sorted((data / "grocery" / split / name).iterdir())[:count]:
                shutil.copy(photo, Path(split, name))
    status = onceseen.learn("train", home, classes_per_batch=2, encoder="facebook/dinov2-small")
    assert (status.version, status.held) == (2, None)
    predictor = onceseen.Predictor(home)
    assert sum(predictor.predict(photo).unknown for photo in Path("test").glob("*/*")) <= 5
    products = ("Leek", "Banana", "Oatly-Oat-Milk", "Asparagus", "Ginger", "Alpro-Vanilla-Soyghurt")
    others = [min(data.glob(f"grocery/test/{name}/*")) for name in products]
    assert all(predictor.predict(image).unknown for image in (*others, *blank_frames()[::3]))
    for name in ("Granny-Smith", "Pink-Lady", "Red-Delicious"):
        onceseen.forget(name, home, encoder="facebook/dinov2-small")
    assert all(onceseen.Predictor(home).predict(image).unknown for image in others[::2])


def test_the_eight_orientations_give_one_answer(shop, data):
    predictor = onceseen.Predictor(shop)
    photos = (data / "odd-files" / "exif-orientation").glob("Landscape_*.jpg")
    answers = [predictor.predict(photo) for photo in photos]
    assert len(answers) == 8
    assert len({(answer.label, answer.unknown) for answer in answers}) == 1


def test_an_answer_does_not_depend_on_the_other_images(shop, groceries):
    together = predictions(groceries / "test" / "Lime", shop)
    assert predictions(together[4]["path"], shop) == [together[4]]


def test_int8_agrees_with_float_and_both_load_on_older_runtimes(shop, groceries):
    store = FolderStore(shop / "models")
    manifest = read_release(store, read_pointer(store)).manifest
    paths = {v.precision: store.root / file_name(v.file) for v in manifest.encoder.variants}
    int8, exact = (OnnxEncoder(paths[name], threads=2) for name in ("int8", "float32"))
    for photo in sorted(groceries.glob("test/*/*"))[::20]:
        pixels = decode(photo.read_bytes(), manifest.preprocessing)
        assert np.dot(int8.embed(pixels), exact.embed(pixels)) > 0.99
    for path in (*paths.values(), store.root / file_name(manifest.head)):
        model = onnx.load(path)
        assert model.ir_version == 8
        assert {(opset.domain, opset.version) for opset in model.opset_import} == {("", 18)}
        assert b"site-packages" not in path.read_bytes()


def test_the_exported_file_gets_the_nodes_answer_one_image_at_a_time(shop, groceries):
    run("export", "--home", shop, "--out", "model.onnx")
    assert onnx.load("model.onnx").graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1
    photo, script = next(groceries.glob("test/Lime/*")), example("clients", "python", -1)
    label, confidence, _ = subprocess.check_output([sys.executable, "-c", script, photo]).split()
    answer = onceseen.Predictor(shop).predict(photo)
    assert (label.decode(), round(float(confidence), 4)) == (answer.label, answer.confidence)


def test_a_video_of_groceries_gives_one_line_for_each(shop, groceries):
    names = ["Banana", "Oatly-Oat-Milk", "Red-Bell-Pepper"]
    scenes = [(Image.open(min(groceries.glob(f"test/{name}/*"))), 2) for name in names]
    lines = run("watch", write_video("shelf.mp4", scenes, grain=3), "--home", shop).stdout
    assert [json.loads(line)["label"] for line in lines.splitlines()] == names


def test_a_preset_is_another_encoder_and_a_home_keeps_its_own(shop, groceries, home):
    status = onceseen.learn(groceries, home, encoder="facebook/dinov2-small", preset="fast")
    assert (status.encoder, status.accuracy >= 0.8) == ("facebook/dinov2-small, fast", True)
    assert read_release(FolderStore(home / "models"), 1).manifest.preprocessing.width == 154
    with pytest.raises(OnceseenError, match="made with preset = standard"):
        onceseen.learn(groceries, shop, encoder="facebook/dinov2-small", preset="fast")
    with pytest.raises(OnceseenError, match="needs a DINOv2 encoder"):
        onceseen.learn(groceries, "other", preset="accurate")


def test_a_timm_model_by_name(groceries, home):
    status = onceseen.learn(groceries, home, encoder="resnet18")
    assert (status.encoder, status.accuracy > 0.6) == ("resnet18", True)


def test_a_folder_with_the_wrong_weights_is_refused(tiny_encoder, home, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "weights")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(OnceseenError, match="Cannot export"):
        teach(home, sealed_digits("a", [0]), encoder=str(folder))
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(OnceseenError, match="no DINOv2, SigLIP or timm model"):
        teach(home, [], encoder=str(folder))
    assert teach(home, []).version == 1


def test_inspection_finds_a_scratch_that_it_was_taught_elsewhere(groceries, home, tmp_path):
    photos = [min(groceries.glob(f"train/{name}/*")) for name in ("Kiwi", "Oatly-Oat-Milk")]
    station = write_station(tmp_path / "station", photos, seed=2, good=24, bad=6, tests=10)
    settings = {"method": "inspection", "encoder": "facebook/dinov2-small"}
    assert onceseen.learn(station, home, classes_per_batch=2, **settings).accuracy >= 0.8
    with pytest.raises(OnceseenError, match="Leave out preset"):
        onceseen.learn(station, "other", preset="fast", **settings)


@pytest.mark.parametrize(
    ("preset", "identity", "values"),
    [
        ("balanced", "ec4ef7056b214cd0", [0.01569, 0.00587, -0.05386, -0.00963, -0.01139]),
        ("centred", "a8e41bd468122039", [0.01433, -0.01271, -0.11055, -0.0023, -0.00574, -0.00119]),
    ],
)
def test_a_preset_embeds_as_it_did_in_the_first_release(preset, identity, values):
    import torch

    from onceseen_trainer.encoders.networks import load_pretrained

    weights = find_weights("facebook/dinov2-small")
    embedding = load_pretrained(weights, preset)(torch.from_numpy(noise(0, 224)[None]))[0]
    assert identify(weights, preset).startswith(identity)
    assert embedding[::400].tolist() == pytest.approx(values, abs=2e-5)


def test_the_best_preset_is_an_encoder_that_tells_groceries_apart(groceries):
    """In torch, since exporting it takes a minute. The benchmarks run the exported file."""
    import torch

    from onceseen_trainer.encoders.networks import load_pretrained

    settings = TrainerSettings(preset="Best")
    network = load_pretrained(find_weights(settings.encoder), settings.preset)
    names, size = ("Lemon", "Lime", "Kiwi"), Preprocessing(width=224, height=224)
    photos = [min(groceries.glob(f"{split}/{n}/*")) for split in ("train", "test") for n in names]
    with torch.no_grad():
        rows = network(torch.from_numpy(np.stack([decode(p.read_bytes(), size) for p in photos])))
    assert (rows[3:] @ rows[:3].T).argmax(1).tolist() == [0, 1, 2]
    with pytest.raises(OnceseenError, match="Leave out --encoder"):
        onceseen.learn(groceries, "other", preset="best")
