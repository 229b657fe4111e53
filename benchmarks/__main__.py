"""Usage: TEST_DATA_DIR=folder python -m benchmarks [NAME...]"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.answers import accuracy, fine_differences, gate, open_world, presets, sameness
from benchmarks.answers import flaws as inspecting
from benchmarks.answers import objects as finding
from benchmarks.chain import kubernetes, models, shops, workers
from benchmarks.operation import endurance, fleet, images, inputs, lessons, naming
from benchmarks.speed import (
    edge,
    encoder_options,
    flaws,
    objects,
    replay,
    rivals,
    serving,
    sizing,
    trainer,
    training,
)
from benchmarks.support import machine
from benchmarks.support.shop import Shop

BENCHMARKS = {
    "accuracy": accuracy.through_the_whole_loop,
    "rejection": open_world.budgets,
    "held-out-classes": open_world.held_out_classes,
    "few-classes": open_world.few_classes,
    "naming": naming.through_the_console,
    "capture": naming.cost_of_capture,
    "int8": accuracy.int8_against_float,
    "order": sameness.under_other_orders,
    "streams": sameness.under_other_streams,
    "throughput": trainer.throughput,
    "trainer-memory": trainer.memory,
    "new-class": edge.time_to_serve_a_new_class,
    "swaps": edge.swaps_under_load,
    "serving": serving.against_bare,
    "swap-latency": serving.during_swaps,
    "large-photo": serving.large_photo,
    "many-classes": serving.many_classes,
    "encoder-options": encoder_options.compared,
    "presets": presets.side_by_side,
    "subjects": presets.on_other_subjects,
    "upgrade": presets.upgrading,
    "adaptation": fine_differences.adaptation,
    "scratches": fine_differences.scratches,
    "objects": finding.accuracy,
    "new-objects": finding.new_things,
    "objects-speed": objects.against_bare,
    "detr": objects.against_detr,
    "flaws": inspecting.accuracy,
    "flaw-lessons": inspecting.lessons,
    "flaw-limits": inspecting.limits,
    "flaw-kafka": inspecting.through_kafka,
    "patchcore": flaws.against_patchcore,
    "mlserver": rivals.against_mlserver,
    "avalanche": rivals.against_avalanche,
    "replay-accuracy": replay.against_the_linear_classifier,
    "replay-sharing": replay.three_methods_against_one,
    "replay-scale": replay.ten_times_the_images,
    "training-speed": training.against_a_plain_loop,
    "pass-on-photos": training.pass_beside_prototype,
    "gate": gate.small_lessons,
    "gate-in-order": gate.in_order,
    "kills": endurance.kills,
    "soak": endurance.soak,
    "refusals": endurance.refusals,
    "fleet": fleet.many_nodes,
    "chain": shops.three_shops,
    "unlike": shops.unlike_things,
    "many-models": models.twenty,
    "workers": workers.simulated,
    "kubernetes": kubernetes.against_their_schemas,
    "sizing": sizing.by_classes,
    "undo": lessons.undoing,
    "version-size": lessons.disk_per_version,
    "update-by-classes": lessons.many_classes,
    "update-by-lessons": lessons.many_lessons,
    "images": images.installed_and_run,
    "scan": inputs.scanning,
    "large-images": inputs.large_images,
    "fuzz": inputs.damaged_metadata,
    "exports": inputs.real_exports,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for embeddings, between runs")
    given = parser.parse_args()
    names = given.names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
    grocery = Path(os.environ.get("TEST_DATA_DIR", ""), "grocery").absolute()
    if not grocery.is_dir():
        parser.error("set TEST_DATA_DIR to the folder that holds grocery/train and grocery/test")

    print(f"{machine.describe()}\n\n| What | Measured | Target | |\n|---|---|---|---|", flush=True)
    missed = False
    with tempfile.TemporaryDirectory(prefix="onceseen-benchmarks-") as scratch:
        shop = Shop(grocery, Path(scratch), given.keep or Path(scratch))
        for name in names:
            for row in BENCHMARKS[name](shop):
                verdict = {None: "", True: "met", False: "MISSED"}[row.met]
                print(f"| {row.what} | {row.measured} | {row.target} | {verdict} |", flush=True)
                missed |= row.met is False
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
