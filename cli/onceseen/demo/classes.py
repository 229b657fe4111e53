"""The demo of classes: teaching, a mistake undone, an unknown named, and then the console."""

import math
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from onceseen.demo.photos import CAT, COINS, CUP, FLOWER, PAGODA, ROCKET, Photo
from onceseen.demo.site import Site, running_site
from onceseen.demo.steps import prepare_encoder, print_credits, tell, working
from onceseen.output.terminal import say, stdout
from onceseen_protocol.datasets import open_dataset
from onceseen_protocol.datasets.skipped import log_skipped
from onceseen_protocol.images.encoding import as_jpeg
from onceseen_protocol.models.manifest import PROBE_NAMES
from onceseen_protocol.records import Split
from onceseen_protocol.sending import Outgoing, in_batches
from onceseen_protocol.text import counted, percent
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.service.status import read_status

_VIEWS = 10
_MOST_LESSONS = 5
_WRONG_NAME = "Banana"
_ROW = "{:>7}  {:>7}  {:>6}  {:>8}  {:>10}  {}"


def show_classes(folder: Path | None, settings: TrainerSettings, stays: bool) -> None:
    if hasattr(signal, "SIGHUP"):
        # Closing the terminal must not leave the temporary folder behind.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="onceseen-demo-")))
        if folder:
            data = stack.enter_context(open_dataset(folder))
            log_skipped(data.skipped)
            classes = len({example.label for example in data.examples})
            lessons = in_batches(data, math.ceil(classes / _MOST_LESSONS))
        prepare_encoder(settings)
        with working("Starting a trainer and a node"):
            site = stack.enter_context(running_site(scratch, settings))

        say("A trainer and a node are running on this machine.")
        if folder:
            say(f"They learn {counted(classes, 'class')} in {counted(len(lessons), 'lesson')}.")
            _teach_own_photos(site, lessons)
            say("What the node sees next are views that the demo makes from a few real photos.")
            say("")
        else:
            say("The demo makes its views by moving, turning and dimming a few real photos.")
            say("")
            _teach_and_undo(site)
        if site.home.versions.newest():
            _name_an_unknown(site)
            _fill_the_inbox(site)
        say("")
        print_credits(CAT, CUP, COINS, ROCKET, FLOWER, PAGODA)
        say("To teach your own photos, with one folder for each class: onceseen learn FOLDER")
        say("")
        if stays:
            _stay(site, scratch / "try")
        else:
            say("The demo ends here. With --stay, or in a terminal, it keeps the console open.")


def _teach_and_undo(site: Site) -> None:
    _teach(site, CAT, CUP)
    with working("Teaching a mistake"):
        site.teach(_labelled(ROCKET.views(), _WRONG_NAME, "train"))
    mistake = site.newest_lesson()
    slip = f"Someone teaches {_VIEWS} views of a rocket as {_WRONG_NAME}, in lesson {mistake}."
    tell("Mistake", slip, _answers(site, ROCKET))
    _teach(site, COINS)
    with working("Undoing the mistake"):
        site.undo(mistake)
    undone = f"Lesson {mistake} is taken out without its photos, and the later lesson stays."
    tell("Undone", undone, _answers(site, ROCKET, COINS))


def _teach(site: Site, *photos: Photo) -> None:
    lesson, names = [], " and ".join(photo.name for photo in photos)
    for photo in photos:
        lesson += _labelled(photo.views(), photo.name, "train")
        # They set the threshold for "unknown", and so must vary as another day's photos would.
        lesson += _labelled(photo.views(sway=2), photo.name, "eval")
    with working(f"Teaching {names}"):
        site.teach(lesson)
    each = " each" * (len(photos) > 1)
    tell("Taught", f"{names}, from {_VIEWS} views{each}.", _answers(site, *photos))


def _teach_own_photos(site: Site, lessons: Sequence[Sequence[Outgoing]]) -> None:
    say("")
    heading = _ROW.format("Version", "Classes", "Photos", "Accuracy", "Forgetting", "Node")
    stdout.print(heading, style="bold")
    for number, lesson in enumerate(lessons, 1):
        with working(f"Teaching lesson {number} of {len(lessons)}"):
            status = site.teach(lesson)
        photo = next((each for each in lesson if each.split == "eval"), lesson[0])
        answer = "no model yet"
        if status.version:
            answer = f"v{status.version}: {photo.short_source} is {site.answer_to(photo.read())}"
        photos = sum(known.images for known in status.classes)
        figures = percent(status.accuracy), percent(status.forgetting)
        say(_ROW.format(status.version, len(status.classes), f"{photos:,}", *figures, answer))
    if status.probe:
        say("")
        say(f"Accuracy and forgetting are measured on {PROBE_NAMES[status.probe]}.")
    say("")


def _name_an_unknown(site: Site) -> None:
    with working("Showing the node a flower"):
        earlier = site.sightings()
        unknown = _show(site, FLOWER)
        group = site.largest_new_group(earlier, unknown)
    seen = f"The node sees {_VIEWS} views of a flower, and calls {unknown} of them unknown."
    if not group:
        tell("Unknown", seen, "They are too few or too unlike each other to make a group.")
        return
    tell("Unknown", seen, f"The trainer's inbox puts {len(group)} of them into one group.")
    with working("Naming the group"):
        site.name(group, FLOWER.name)
    tell("Named", f"The group is given the name {FLOWER.name}.", _answers(site, FLOWER))


def _fill_the_inbox(site: Site) -> None:
    with working("Showing the node a rocket and a pagoda"):
        earlier = site.sightings()
        site.wait_for_sightings(earlier, _show(site, ROCKET) + _show(site, PAGODA))
    status = read_status(site.home.path)
    others = counted(status.waiting_images + status.kept_images, "other photo")
    tell(
        "Inbox",
        "The node also sees a rocket and a pagoda, which are left for you to name.",
        f"The trainer holds {counted(status.sightings, 'photo')} in its inbox, and {others}.",
    )


def _stay(site: Site, folder: Path) -> None:
    folder.mkdir()
    for photo in CAT, CUP, COINS, FLOWER, ROCKET, PAGODA:
        (folder / f"{photo.name.lower()}.jpg").write_bytes(_new_view(photo))
    with suppress(KeyboardInterrupt):
        tell("Console", site.console)
        tell("Node", f"{site.node}/predict")
        tell("Photos", f"Some to try are in {folder}")
        say("")
        say("Open the console in a browser. Ctrl-C ends the demo, and deletes what it has learned.")
        site.wait_for(lambda: None)


def _show(site: Site, photo: Photo) -> int:
    """Gives the number of views that the node calls unknown."""
    return sum(site.ask(as_jpeg(view))["unknown"] for view in islice(photo.views(), _VIEWS))


def _labelled(views: Iterator[Image.Image], label: str, split: Split) -> list[Outgoing]:
    return [
        Outgoing(partial(as_jpeg, view), label, split, f"view {number}")
        for number, view in enumerate(islice(views, _VIEWS), 1)
    ]


def _new_view(photo: Photo) -> bytes:
    """One that is in no lesson."""
    return as_jpeg(next(photo.views(sway=0.5)))


def _answers(site: Site, *photos: Photo) -> str:
    answers = (f"the {p.name.lower()} '{site.answer_to(_new_view(p))}'" for p in photos)
    return f"Version {site.home.versions.newest()} calls {' and '.join(answers)}."
