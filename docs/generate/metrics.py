"""The metrics, from what a trainer and a node register."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client import CollectorRegistry

from docs.generate.markdown import as_code, table
from onceseen_edge.live import LiveMetrics
from onceseen_edge.node import Node
from onceseen_edge.served import Served
from onceseen_protocol.settings import ONLY_MODEL
from onceseen_trainer.home.home import Home
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.service.metrics import HomeMetrics


def tables() -> dict[str, str]:
    with TemporaryDirectory() as folder:
        settings = TrainerSettings(home=Path(folder, "home"), cache_dir=Path(folder, "cache"))
        with Home(settings.home, create=True):
            trainer = dict(_rows(HomeMetrics(settings).registry))
        node = Node([served := Served(settings)], settings)
        # The model's own registry comes last, since only it knows all of its labels.
        of_node = dict(_rows(node.registry)) | dict(_rows(served.metrics.registry))
    LiveMetrics(ONLY_MODEL, registry := CollectorRegistry())
    in_use = dict(_rows(registry))
    of_node = {name: row for name, row in of_node.items() if name not in in_use}
    return {
        name: table(("Metric", "Type", "Labels", "Meaning"), *sorted(rows.values()))
        for name, rows in {"trainer": trainer, "node": of_node, "in_use": in_use}.items()
    }


def _rows(registry: CollectorRegistry) -> Iterator[tuple[str, tuple[str, ...]]]:
    for family in registry.collect():
        # A metric with no series yet shows no labels, so they are read where they were declared.
        declared = (family, registry._names_to_collectors.get(family.name))
        labels = [label for each in declared for label in getattr(each, "_labelnames", ())]
        name = family.name + "_total" * (family.type == "counter")
        yield name, (f"`{name}`", family.type, as_code(labels), family.documentation)
