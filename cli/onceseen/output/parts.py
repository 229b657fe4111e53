"""How well a model inspects parts, in words."""

from onceseen.output.terminal import say
from onceseen_protocol.models.manifest import Metrics
from onceseen_protocol.text import a_few, counted, percent
from onceseen_trainer.evaluation.measures import Measures
from onceseen_trainer.service.status import Status


def what_it_inspects(status: Status) -> str:
    good = counted(sum(product.images for product in status.products), "good photo")
    kinds = [known.name for known in status.classes if known.name != status.good]
    flaws = f"knows the flaws {a_few(kinds)}" if kinds else "knows no flaw by name yet"
    return f"inspects {counted(len(status.products), 'product')} from {good}, and {flaws}"


def print_inspection(status: Status) -> None:
    say(f"It may reject {percent(status.thresholds.reject_budget)} of good parts.")
    if figures := on_parts(status):
        say(f"On {_PROBES[status.probe or 'eval']}: {figures}.")
    for line in status.cautions:
        say(line)


_PROBES = {
    "eval": "eval photos",
    "held_out": "photos that taught it, each left out in turn",
    "mixed": "eval photos, and on others that were each left out in turn",
}


def on_parts(found: Metrics | Measures) -> str:
    figures = []
    if found.good_images:
        parts = counted(found.good_images, "good part")
        figures.append(f"false alarms on {percent(found.false_alarms)} of {parts}")
    if found.flawed_images:
        figures.append(f"{percent(found.missed)} of {counted(found.flawed_images, 'flaw')} missed")
    return ", ".join(figures + [f"AUROC {found.auroc or 0:.3f}"] * (found.auroc is not None))
