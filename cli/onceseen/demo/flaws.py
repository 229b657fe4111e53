"""The demo of flaws: good parts are taught, and then flawed ones are inspected."""

from functools import partial
from itertools import islice
from pathlib import Path

from onceseen.demo.one_lesson import model_from
from onceseen.demo.parts import TILES, chipped, cracked, good_parts
from onceseen.demo.photos import CUP
from onceseen.demo.pictures import write_side_by_side
from onceseen.demo.steps import print_credits, tell
from onceseen.output.terminal import say
from onceseen_protocol.boxes import GOOD
from onceseen_protocol.images.encoding import as_jpeg
from onceseen_protocol.images.heat import with_heat
from onceseen_protocol.models.flaws import FlawPrediction
from onceseen_protocol.sending import Outgoing
from onceseen_trainer.pipeline.settings import TrainerSettings

_GOOD_PARTS = 16


def show_flaws(settings: TrainerSettings, out: Path) -> None:
    parts = good_parts()
    lesson = [
        Outgoing(partial(as_jpeg, part), GOOD, "train", f"part {number}")
        for number, part in enumerate(islice(parts, _GOOD_PARTS), 1)
    ]
    model = model_from(lesson, settings, task="flaws", tiles=TILES)
    say("The demo makes its parts from one real photo, and draws the flaws on them.")
    say("")
    tell("Taught", f"{len(lesson)} views of a good cup and saucer, and no flaw.")
    good, second, third = islice(parts, 3)
    tried = {"No flaw": good, "A crack": cracked(second), "A chip": chipped(third)}
    panels = []
    for name, part in tried.items():
        answer = model.predict(as_jpeg(part))
        assert isinstance(answer, FlawPrediction)
        verdict = f"{'flawed' if answer.flawed else 'good'}, score {answer.flaw_score:.2f}"
        tell(name, f"The model says: {verdict}.")
        panels.append((with_heat(part, answer.heat_map), f"{name}: {verdict}"))
    write_side_by_side(panels, out)
    tell("Picture", str(out.absolute()))
    say("")
    say("A score above 1 is flawed. Red marks what is least like a good part.")
    print_credits(CUP)
    say("To teach your own good parts, in parts/good/: onceseen learn parts/ --task flaws")
