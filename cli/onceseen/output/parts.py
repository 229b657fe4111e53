"""How well a model inspects parts, in words."""

from onceseen.output.terminal import say
from onceseen_protocol.text import a_few, counted, percent
from onceseen_trainer.evaluation.verdicts import in_words
from onceseen_trainer.service.status import Status


def what_it_inspects(status: Status) -> str:
    good = counted(sum(product.images for product in status.products), "good photo")
    kinds = [known.name for known in status.classes if known.name != status.good]
    flaws = f"knows the flaws {a_few(kinds)}" if kinds else "knows no flaw by name yet"
    return f"inspects {counted(len(status.products), 'product')} from {good}, and {flaws}"


def print_inspection(status: Status) -> None:
    say(f"It may reject {percent(status.thresholds.reject_budget)} of good parts.")
    if figures := in_words(status):
        say(f"On {_PROBES[_probe_of(status)]}: {figures}.")
    for line in status.cautions:
        say(line)


def _probe_of(status: Status) -> str:
    """Eval photos of flaws alone make every class's probe eval, and measure no false alarm."""
    tried = (status.good_images or 0) + (status.flawed_images or 0)
    if status.probe == "eval" and (status.probe_images or 0) < tried:
        return "mixed"
    return status.probe or "held_out"


_PROBES = {
    "eval": "eval photos",
    "held_out": "photos that taught it, each left out in turn",
    "mixed": "eval photos, and on others that were each left out in turn",
}
