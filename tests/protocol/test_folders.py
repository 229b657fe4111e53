import os
from pathlib import Path

import pytest

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.sending.folders import find_photos
from onceseen_protocol.sending.sender import in_batches
from tests.support.photos import digit

ROOT = Path("photos")


def make(*names):
    for name in names:
        (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
        (ROOT / name).write_bytes(b"notes" if name.endswith(".txt") else digit(0, 0))


def found(**options):
    return sorted((photo.label, photo.split) for photo in find_photos(ROOT, **options)[0])


def test_a_folder_as_people_have_it():
    make("Train/Crème fraîche/IMG_1.JPG", "Train/りんご/day 1/morning/a.png", "Train/りんご/frame")
    make("Validation/Cre\u0300me frai\u0302che/b.jpeg")
    junk = [".DS_Store", "Train/りんご/Thumbs.db", "Train/りんご/._a.png", "Train/notes.txt"]
    make(*junk, "__MACOSX/Train/x/._a.png")
    (ROOT / "Train" / "empty").mkdir()

    assert found() == [
        ("Crème fraîche", "eval"),
        ("Crème fraîche", "train"),
        ("りんご", "train"),
        ("りんご", "train"),
    ]
    skipped = [item.source for item in find_photos(ROOT)[1]]
    assert sorted(skipped) == sorted(str(ROOT / n) for n in [*junk, "__MACOSX", "Train/empty"])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["bus/a.png", "train/a.png"], [("bus", "train"), ("train", "train")]),
        (["bus/a.png", "train/day 1/a.png"], [("bus", "train"), ("train", "train")]),
        (["train/bus/a.png"], [("bus", "train")]),
        (["set/train/bus/a.png", "set/val/bus/a.png"], [("bus", "eval"), ("bus", "train")]),
        (["bus/train/a.png", "bus/test/a.png"], [("bus", "eval"), ("bus", "train")]),
        (["train/a/1.png", "test/a/1.png", "plots/1.png"], [("a", "eval"), ("a", "train")]),
    ],
)
def test_layouts(names, expected):
    make(*names)
    assert found() == expected


def test_a_split_picks_its_part_or_marks_a_plain_folder():
    make("train/a/1.png", "test/b/1.png")
    assert found(split="eval") == [("b", "eval")]
    assert [photo.split for photo in find_photos(ROOT / "train", split="eval")[0]] == ["eval"]


def test_loose_photos_need_a_label():
    make("1.png", "2.png")
    with pytest.raises(OnceseenError, match="--label"):
        found()
    assert found(label=" Kiwi ") == [("Kiwi", "train")] * 2


def test_a_lone_folder_of_folders_is_ambiguous():
    make("fruit/apple/1.png", "fruit/pear/1.png")
    with pytest.raises(OnceseenError, match="one class or a set of classes"):
        found()


def test_link_loops_broken_links_and_pipes_are_skipped():
    make("a/1.png")
    (ROOT / "a" / "again").symlink_to("..")
    (ROOT / "a" / "gone.png").symlink_to("nowhere")
    os.mkfifo(ROOT / "a" / "pipe.png")
    photos, skipped = find_photos(ROOT)
    assert (len(photos), len(skipped)) == (1, 3)


def test_batches_take_classes_in_natural_order():
    make("class 10/1.png", "class 9/1.png", "Class 1/1.png")
    batches = in_batches(find_photos(ROOT)[0], classes_per_batch=2)
    assert [[image.label for image in b] for b in batches] == [["Class 1", "class 9"], ["class 10"]]
