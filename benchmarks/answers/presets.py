"""The three presets on the grocery photos."""

from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.support.clients import Client, in_turns
from benchmarks.support.machine import peak_megabytes
from benchmarks.support.nodes import node, some_photos
from benchmarks.support.row import Row
from benchmarks.support.shop import Shop, accuracy_of, ask
from onceseen_protocol.models.store import FolderStore, read_pointer, read_release
from tests.support.processes import run


def side_by_side(shop: Shop) -> Iterator[Row]:
    homes = {"fast": shop.folder(), "balanced": shop.home, "accurate": shop.folder()}
    for name in ("fast", "accurate"):
        run("learn", shop.train, "--home", homes[name], "--preset", name)
    photos = some_photos(shop, 10)
    with ExitStack() as stack:
        nodes = [stack.enter_context(node(shop, home)) for home in homes.values()]
        measures = (lambda c=Client(each.url): c.latency(photos) for each in nodes)  # noqa: B008
        latencies = dict(zip(homes, in_turns(*measures, turns=11), strict=True))
        memory = dict(zip(homes, (peak_megabytes(each.process.pid) for each in nodes), strict=True))
    for name, home in homes.items():
        answers = shop.answers if name == "balanced" else ask(home, shop.test)
        accuracy, speed = accuracy_of(answers, answers), latencies["balanced"] / latencies[name]
        store = FolderStore(home / "models")
        size = read_release(store, read_pointer(store)).manifest.encoder.cpu_file.size
        target = {
            "fast": ("76%, at twice the speed", accuracy >= 0.76 and speed >= 2),
            "accurate": ("83%", accuracy >= 0.83),
        }
        yield Row(
            f"The preset {name}",
            f"{accuracy:.1%}, and {accuracy_of(answers, shop.untuned_photos()):.1%} untuned; "
            f"{latencies[name] * 1000:.0f} ms, {speed:.2f} times the default's speed; "
            f"a file of {size / 1e6:.0f} MB; a node of {memory[name]:.0f} MB",
            *target.get(name, ()),
        )
