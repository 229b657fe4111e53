"""Runs the named studies as far as they are not stored, then rewrites the docs' tables."""

import argparse
import sys
from pathlib import Path

from benchmarks.field.running import run_studies
from benchmarks.field.storing import STORED
from benchmarks.field.studies import STUDIES
from benchmarks.field.tables import write_tables


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="STUDY", help=f"cpu, gpu, {', '.join(STUDIES)}")
    parser.add_argument("--cifar100", type=Path, help="a folder that holds train/ and test/")
    parser.add_argument("--cifar10", type=Path, help="the same")
    parser.add_argument("--mnist", type=Path, help="mnist.npz")
    parser.add_argument("--fashion", type=Path, help="a folder of Fashion-MNIST's IDX files")
    parser.add_argument("--grocery", type=Path, help="a folder that holds train/ and test/")
    parser.add_argument("--scratch", type=Path, default=Path("build/field"), help="for the replays")
    given = parser.parse_args()
    if unknown := set(given.names) - {"cpu", "gpu", *STUDIES}:
        parser.error(f"no study {', '.join(unknown)}; choose from cpu, gpu, {', '.join(STUDIES)}")
    studies = {
        name: study
        for name, study in STUDIES.items()
        if {name, "gpu" if study.needs_gpu else "cpu"} & set(given.names)
    }
    if len({study.needs_gpu for study in studies.values()}) > 1:
        parser.error("run the studies for a CPU and those for a GPU in two commands")
    data = {study.data: getattr(given, study.data) for study in studies.values()}
    for name, path in data.items():
        if not (path and path.exists()):
            parser.error(f"give --{name}, with the path of that data set")
    finished = run_studies(studies, data, STORED, given.scratch)
    write_tables()
    return int(not finished)


if __name__ == "__main__":
    sys.exit(main())
