"""The demo of objects: boxed scenes are taught, and then things are found and counted."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from itertools import islice
from pathlib import Path

from PIL import ImageOps

from onceseen.demo.one_lesson import model_from
from onceseen.demo.photos import BRICKS, COINS, CUP, FLOWER, GRAVEL
from onceseen.demo.pictures import write_side_by_side
from onceseen.demo.scenes import COINS_IN_PHOTO, SIZE, scenes
from onceseen.demo.steps import print_credits, tell
from onceseen.output.terminal import say
from onceseen_protocol.images.encoding import as_jpeg
from onceseen_protocol.models.objects import ScenePrediction
from onceseen_protocol.sending import Outgoing
from onceseen_trainer.pipeline.settings import TrainerSettings

_SCENES = 12


def show_objects(settings: TrainerSettings, out: Path) -> None:
    made = scenes()
    lesson = [
        Outgoing(partial(as_jpeg, scene), "", "train", f"scene {number}", boxes=tuple(boxes))
        for number, (scene, boxes) in enumerate(islice(made, _SCENES), 1)
    ]
    # Copies of a few cut-outs are so alike that any real coin would seem strange beside them.
    model = model_from(lesson, settings, task="objects", preset="fast", reject_budget=0)
    say("The demo makes its scenes by laying cut-outs from real photos on a background.")
    say("")
    boxed = Counter(label for scene in lesson for label in scene.labels)
    tell("Taught", f"{len(lesson)} scenes, with boxes around {_listed(boxed)}.")
    scene, boxes = next(made)
    photo = ImageOps.fit(COINS.open(), SIZE)
    tried = [
        ("Scene", "A new scene", scene, Counter(box.label for box in boxes)),
        ("Photo", "The real photo of coins", photo, {"Coin": COINS_IN_PHOTO}),
    ]
    panels = []
    for step, name, image, truth in tried:
        answer = model.predict(as_jpeg(image))
        assert isinstance(answer, ScenePrediction)
        found = _listed(answer.counts)
        tell(step, f"{name} has {_listed(truth)}.", f"The model finds {found}.")
        panels.append((answer.drawn_on(image), f"Found: {found}"))
    write_side_by_side(panels, out)
    tell("Picture", str(out.absolute()))
    say("")
    print_credits(CUP, FLOWER, COINS, GRAVEL, BRICKS)
    say("To teach your own COCO, YOLO or VOC data set: onceseen learn DATA --task objects")


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number} {name}" for name, number in sorted(counts.items())) or "nothing"
