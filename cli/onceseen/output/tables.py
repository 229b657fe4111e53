"""A home's status as tables."""

from onceseen.output.parts import print_inspection, what_it_inspects
from onceseen.output.terminal import print_table, say
from onceseen_protocol.models.manifest import PROBE_NAMES, Metrics
from onceseen_protocol.text import a_few, counted, natural_key, percent
from onceseen_trainer.evaluation.measures import Measures
from onceseen_trainer.home.state import Comparison
from onceseen_trainer.service.status import BatchStatus, ClassStatus, Status

_THINGS = {"classes": "image", "objects": "box", "flaws": "photo"}
_RECENT = 10
_SKIPS_SHOWN = 5
_GAPS_SHOWN = 3


def print_history(status: Status) -> None:
    print_table(
        ["Version", "Batch", "Images", "Classes", _accuracy(status), "Forgetting", "Probe"],
        (
            [u.version, u.batch, u.images, u.classes, *_figures(_as_headed(u, status))]
            for u in status.history[-_RECENT:]
        ),
    )
    _print_summary(status)


def print_status(status: Status) -> None:
    print_table(
        ["Class", _things(status), _accuracy(status), "Forgetting", "Probe"]
        + ["mAP", "Count error"] * (status.map50 is not None),
        (
            [c.name, c.images, *_figures(c), *(_of_scenes(c) if status.map50 is not None else ())]
            for c in sorted(status.classes, key=lambda known: natural_key(known.name))
        ),
    )
    print_table(
        ["Batch", "New classes", _accuracy(status), "Forgetting", "Probe"],
        ([b.name, b.classes, *_figures(b)] for b in status.batches),
    )
    if len(status.restorable_versions) > 1:
        marks = dict.fromkeys(status.kept_versions, " (kept)") | {
            status.stable_version or 0: " (stable)"
        }
        versions = (f"{version}{marks.get(version, '')}" for version in status.restorable_versions)
        say(f"Versions to roll back to: {', '.join(versions)}.")
    _print_summary(status)
    for record in status.skipped[-_SKIPS_SHOWN:]:
        source = f" ({record.source})" if record.source else ""
        say(f"  {record.position}{source}: {record.reason}")


def print_confusions(status: Status) -> None:
    print_table(
        ["Class", _things(status), _accuracy(status), "Mistaken for", "Advice"],
        (
            [
                *(c.name, c.images, percent(c.accuracy)),
                commonest(c.mistaken_for),
                "more photos" if c.needs_photos else "",
            ]
            for c in sorted(status.classes, key=lambda known: natural_key(known.name))
        ),
    )
    print_table(
        ["Class", "Id", "Also called", "Metadata"],
        (
            [c.name, c.id, ", ".join(c.aliases), " ".join(map("=".join, c.metadata.items()))]
            for c in sorted(status.classes, key=lambda known: natural_key(known.name))
            if c.aliases or c.metadata
        ),
    )
    _print_model(status)


def print_comparison(found: Comparison) -> None:
    checked = counted(found.site_images, "photo")
    say(f"On {checked} set aside, it agrees with the old model on {percent(found.agreement)}.")
    if found.eval_images:
        say(
            f"On {counted(found.eval_images, 'eval photo')}, accuracy goes from "
            f"{percent(found.accuracy_before)} to {percent(found.accuracy_after)}."
        )
    else:
        say("Accuracy is not compared, as none of the photos is one of the home's eval photos.")


def print_outcome(status: Status) -> None:
    _print_model(status)
    _print_warnings(status)
    print_troubles(status)


def _print_warnings(status: Status) -> None:
    for warning in status.history[-1].warnings[:_SKIPS_SHOWN] if status.history else ():
        say(f"In version {status.version}, {warning}")


def _print_model(status: Status) -> None:
    if not status.version:
        say("No model yet.")
    elif status.products:
        say(f"Version {status.version} {what_it_inspects(status)} ({status.encoder}).")
    else:
        images = counted(sum(known.images for known in status.classes), _THINGS[status.task])
        say(
            f"Version {status.version} knows {counted(len(status.classes), 'class')} from {images} "
            f"({status.method}, {status.encoder})."
        )
    if paused := [known.name for known in status.classes if known.paused]:
        say(f"Paused, and so never an answer: {a_few(paused)}.")


def _print_summary(status: Status) -> None:
    _print_model(status)
    if status.version:
        (print_inspection if status.products else _print_measures)(status)
        _print_forgetting(status)
    if (set_by := status.thresholds).unknown_below is not None and set_by.calibrated_on:
        probe = PROBE_NAMES.get(set_by.calibrated_on, set_by.calibrated_on)
        say(
            f"It aims to call at most {percent(set_by.reject_budget)} of known items unknown, "
            f"going by {set_by.calibration_images:,} {probe}."
        )
    if status.sightings:
        say(f"In the inbox: {counted(status.sightings, 'photo')}. See 'onceseen inbox list'.")
    if status.eval_only_labels:
        say(f"Eval images with no class to measure: {', '.join(status.eval_only_labels)}.")
    if status.kept_images:
        say(f"The home keeps {counted(status.kept_images, 'eval image')}, as the encoder moves.")
    if status.waiting_images:
        say(f"Waiting to be learned: {counted(status.waiting_images, 'image')}.")
    if status.feedback_images:
        say(f"Feedback that waits for its lesson: {counted(status.feedback_images, 'image')}.")
    if status.waiting_reason:
        say(status.waiting_reason)
    for names in status.similar_names:
        say(f"These classes differ only in case or in spacing: {', '.join(map(repr, names))}.")
    _print_warnings(status)
    print_troubles(status)
    if skipped := status.records.skipped_in_words():
        say(f"Records skipped so far: {skipped}.")


def print_troubles(status: Status) -> None:
    for gap in status.gaps[-_GAPS_SHOWN:]:
        say(f"On {gap.found_at.astimezone():%Y-%m-%d %H:%M}: {gap.message}")
    for line in [*status.faults.values(), *(batch.advice for batch in status.failed)]:
        say(line)
    if status.unfinished:
        say(
            f"Not done yet: {'; '.join(status.unfinished)}. A running trainer gets to that. "
            "Otherwise run 'onceseen train --once'."
        )
    for held in status.held_batches:
        say(held.advice)


def _print_measures(status: Status) -> None:
    advice = "send photos taken on another day with --split eval"
    if status.task == "objects" and status.map50 is None:
        say(f"Finding is not measured, and any accuracy is of naming alone. For mAP, {advice}.")
        return
    if len(status.classes) == 1 and status.map50 is None:
        say("With one class there is no accuracy to measure. Teach a second.")
        return
    if status.probe is None:
        say(f"Accuracy is not measured. To measure it, {advice}.")
        return
    figures, probe = f"accuracy {percent(status.accuracy)}", PROBE_NAMES[status.probe]
    if status.map50 is not None:
        figures, probe = on_scenes(status), "boxes in eval photos"
    elif status.forgetting is not None:
        figures += f", average incremental accuracy {percent(status.average_incremental_accuracy)}"
    say(f"On {status.probe_images:,} {probe}: {figures}.")
    if unmeasured := [known.name for known in status.classes if not (known.probe or known.paused)]:
        say(f"That leaves out {a_few(unmeasured)}, for want of photos to measure them on.")
    if status.probe != "eval":
        say(f"Held-out images flatter. For a true figure, {advice}.")


def _print_forgetting(status: Status) -> None:
    if (forgetting := status.forgetting) is not None:
        margin = status.forgetting_margin or 0
        share = "all of it" if margin >= forgetting else f"{margin * 100:.1f} points"
        chance = f" On so many, chance could explain {share}." if margin else ""
        images = counted(status.forgetting_images or 0, _THINGS[status.task])
        say(f"Forgetting is {percent(forgetting)}, going by {images}.{chance}")


def commonest(mistakes: dict[str, int]) -> str:
    return next((f"{name} ({times})" for name, times in mistakes.items()), "")


def on_scenes(found: Metrics | Measures) -> str:
    precision = f"mAP50 {percent(found.map50)}, mAP {percent(found.map)}"
    if found.count_error is None:
        return precision
    return f"{precision}, and a photo's count is out by {found.count_error:.2f} on average"


def _things(status: Status) -> str:
    return "Boxes" if status.task == "objects" else "Images"


def _accuracy(status: Status) -> str:
    return "Accuracy" if status.map50 is None else "mAP50"


def _as_headed(update: Metrics, status: Status) -> Metrics:
    """A version from before finding was measured has no figure to stand under mAP50."""
    return Metrics() if status.map50 is not None and update.map50 is None else update


def _of_scenes(known: ClassStatus) -> list[str]:
    return [percent(known.map), "-" if known.count_error is None else f"{known.count_error:.2f}"]


def _figures(of: Metrics | ClassStatus | BatchStatus) -> list[str]:
    probe = f"{of.probe_images or ''} {(of.probe or '-').replace('_', '-')}".strip()
    return [percent(of.accuracy), percent(of.forgetting), probe]
