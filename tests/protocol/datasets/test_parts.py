"""Data sets of good and flawed parts."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from onceseen_protocol.boxes import MAX_BOXES, overlaps
from onceseen_protocol.datasets import Choices, open_dataset
from onceseen_protocol.datasets.masks import boxes_over
from onceseen_protocol.sending import in_batches
from tests.support.photos import encoded, noise

MASK = np.zeros((48, 48), np.uint8)
MASK[12:24, 24:48] = 1
MVTEC = "train/good/0.png", "test/good/0.png", "test/cut/0.png", "ground_truth/cut/0_mask.png"
VISA = "Images/Normal/0.JPG", "Images/Normal/1.JPG", "Images/Anomaly/0.JPG", "Masks/Anomaly/0.png"


def write(*paths):
    for path in map(Path("set").joinpath, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        is_mask = "mask" in str(path).lower() or path.with_suffix(".jpg").exists()
        path.write_bytes(encoded(MASK if is_mask else noise(len(str(path)))))


def read(folder="set", **choices):
    with open_dataset(Path(folder), Choices(task="flaws", **choices)) as data:
        found = Counter(
            (e.photo.product, e.split, e.label, bool(e.photo.boxes)) for e in data.examples
        )
        return dict(found), [each.source for each in data.skipped]


@pytest.mark.parametrize("products", [[""], ["nut", "pill"]])
def test_mvtec(products):
    write(*(Path(product, path) for product in products for path in MVTEC))
    kinds = ("train", "good"), ("eval", "good"), ("eval", "cut")
    assert read() == ({(p, *kind, False): 1 for p in products for kind in kinds}, [])


def test_a_test_photos_mask_is_not_given_to_a_training_photo_of_its_name():
    write(*MVTEC, "train/cut/0.png")
    assert ("", "train", "cut", False) in read()[0]
    write("ground_truth/train/cut/0_mask.png")
    assert ("", "train", "cut", True) in read()[0]


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_visa_whole_and_one_product_of_it(start):
    write(*(f"{product}/Data/{path}" for product in ("candle", "pcb") for path in VISA))
    splits = ["object,split,label,image,mask", "gone,train,normal,gone/Data/Images/Normal/0.JPG,"]
    for product in ("candle", "pcb"):
        first, second, flawed, mask = (f"{product}/Data/{path}" for path in VISA)
        rows = (
            f'image,label,mask\r\n{first},normal,\r\n{second},normal,\r\n{flawed},"melt,cut",{mask}'
        )
        Path("set", product, "image_anno.csv").write_text(start + rows)
        splits += [f"{product},train,normal,{first},", f"{product},test,normal,{second},"]
        splits.append(f"{product},test,anomaly,{flawed},{mask}")
    Path("set/split_csv").mkdir()
    for name in ("1cls", "2cls_fewshot"):
        Path(f"set/split_csv/{name}.csv").write_text(start + "\n".join(splits))
    kinds = ("train", "good"), ("eval", "good"), ("eval", "melt")
    assert read()[0] == {(p, *kind, False): 1 for p in ("candle", "pcb") for kind in kinds}
    assert read("set/pcb") == (
        {("", "train", "good", False): 2, ("", "train", "melt", True): 1},
        [],
    )


def test_the_good_folder_may_have_any_name_and_case_and_is_sent_first():
    write("a/Ok/1.jpg", "a/Crack/1.jpg", "a/Crack/1.png", "b/OK/1.jpg")
    found = {("a", "train", "OK", False): 1, ("a", "train", "Crack", True): 1}
    assert read(good="OK")[0] == found | {("b", "train", "OK", False): 1}
    with open_dataset(Path("set"), Choices(task="flaws", good="OK")) as data:
        (good, _), (cracked,) = in_batches(data, 1)
    assert (good.label, good.boxes, cracked.label) == ("OK", None, "Crack")
    assert {box.edges[::2] for box in cracked.boxes} == {(0.5, 1)}


def test_a_photo_with_no_box_is_good_and_one_with_boxes_is_of_their_commonest_kind():
    write("images/0.png", "images/1.png")
    Path("set/labels").mkdir()
    Path("set/classes.txt").write_text("dent\ncrack")
    Path("set/labels/0.txt").write_text("")
    Path("set/labels/1.txt").write_text("0 .5 .5 .1 .1\n1 .2 .2 .1 .1\n1 .8 .8 .1 .1")
    assert read()[0] == {("", "train", "good", False): 1, ("", "train", "crack", True): 1}


def test_boxes_follow_a_slanting_mask_and_stay_within_the_limit():
    boxes = boxes_over(encoded(np.eye(480, dtype=np.uint8) * 255))
    assert overlaps([0.4, 0.4, 0.41, 0.41], boxes).any()
    assert not overlaps([0.1, 0.5, 0.4, 0.9], boxes).any()
    checked = (np.indices((24, 24)).sum(axis=0) % 2).astype(np.uint8)
    assert 280 < len(boxes_over(encoded(checked))) <= MAX_BOXES
    assert boxes_over(encoded(255 - 255 * MASK)) == boxes_over(encoded(0 * MASK)) == []
