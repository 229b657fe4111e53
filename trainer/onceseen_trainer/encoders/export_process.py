"""The child process that exports a pretrained encoder into the cache."""

import sys
from pathlib import Path
from typing import cast

from onceseen_protocol.files import FileRef, write_atomically
from onceseen_protocol.models.manifest import EncoderVariant
from onceseen_trainer.encoders.cache import INDEX, ExportIndex
from onceseen_trainer.encoders.export import checked_variants
from onceseen_trainer.encoders.networks import load_pretrained
from onceseen_trainer.encoders.presets import View


def export_pretrained(weights: Path, view: View, folder: Path) -> None:
    network, variants = load_pretrained(weights, view), []
    for precision, data in checked_variants(network, folder).items():
        variants.append(EncoderVariant(precision=precision, file=FileRef.of(data)))
        write_atomically(folder / variants[-1].file.sha256, [data])
    index = ExportIndex(width=network.width, height=network.height, variants=variants)
    write_atomically(folder / INDEX, [index.model_dump_json().encode()])


if __name__ == "__main__":
    export_pretrained(Path(sys.argv[1]), cast(View, sys.argv[2]), Path(sys.argv[3]))
