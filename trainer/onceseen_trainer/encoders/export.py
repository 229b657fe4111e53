"""Turning a torch encoder into the ONNX files that edge nodes run."""

import copy
import math
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from PIL import Image

from onceseen_protocol.images import Pixels
from onceseen_protocol.models.runtime import Floats, OnnxEncoder
from onceseen_trainer.encoders.onnx_graphs import IR_VERSION, OPSET

# Exporting a network of our own needs neither timm nor scikit-learn, which take seconds to import.
if TYPE_CHECKING:
    from onceseen_trainer.encoders.networks import PixelEncoder

_MIN_FLOAT_COSINE = 0.9999
_MIN_INT8_COSINE = 0.98
# Single patches stray further than a mean of many does.
_MIN_INT8_COSINE_OF_PATCHES = 0.96
_OUTLIER_DEVIATIONS = 120


def export_float(network: torch.nn.Module, height: int, width: int) -> bytes:
    program = torch.onnx.export(
        network.eval(),
        (torch.zeros(2, height, width, 3, dtype=torch.uint8),),
        input_names=["pixels"],
        output_names=["embedding"],
        dynamic_shapes=({0: "batch"},),
        opset_version=OPSET,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    model.ir_version = IR_VERSION
    # Stale shapes stop the quantiser, and node metadata holds this machine's paths.
    del model.graph.value_info[:]
    for part in (model.graph, *model.graph.node):
        del part.metadata_props[:]
    return bytes(model.SerializeToString())


def quantise(model: onnx.ModelProto, file: Path, sample: Pixels) -> None:
    """Full-range weights overflow on x86 without VNNI, and int8 convolutions are slower."""
    quantize_dynamic(
        model,
        file,
        ["MatMul"],
        per_channel=True,
        reduce_range=True,
        nodes_to_exclude=_with_outliers(model, sample),
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def _with_outliers(model: onnx.ModelProto, sample: Pixels) -> list[str]:
    """Large transformers put huge values into a few tokens of a few layers. Scaled to fit those,
    every other value would round to nothing."""
    weights = {tensor.name for tensor in model.graph.initializer}
    layers = [n for n in model.graph.node if n.op_type == "MatMul" and n.input[1] in weights]
    names = [layer.input[0] for layer in layers]
    probed = copy.deepcopy(model)
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in set(names))
    session = onnxruntime.InferenceSession(probed.SerializeToString())
    inputs = session.run(names, {"pixels": sample[None]}) if layers else []
    return [
        layer.name
        for layer, values in zip(layers, inputs, strict=True)
        if np.abs(values).max() > _OUTLIER_DEVIATIONS * values.std()
    ]


def checked_variants(network: "PixelEncoder", folder: Path) -> dict[str, bytes]:
    """Int8 comes first, if it is much smaller and agrees with the network."""
    samples = _sample_images(network.height, network.width)
    with torch.no_grad():
        expected = network(torch.from_numpy(samples)).numpy()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        files = {precision: Path(scratch, f"{precision}.onnx") for precision in ("int8", "float32")}
        files["float32"].write_bytes(export_float(network, network.height, network.width))
        if not _agreement(files["float32"], samples, expected) >= _MIN_FLOAT_COSINE:
            raise ValueError("its ONNX export gives other results than the network")
        quantise(onnx.load(files["float32"]), files["int8"], samples[0])
        much_smaller = files["int8"].stat().st_size < 0.8 * files["float32"].stat().st_size
        least = _MIN_INT8_COSINE_OF_PATCHES if network.gives_patches else _MIN_INT8_COSINE
        if not (much_smaller and _agreement(files["int8"], samples, expected) >= least):
            del files["int8"]
        return {precision: path.read_bytes() for precision, path in files.items()}


def _sample_images(height: int, width: int) -> Pixels:
    """Real photos, because int8 strays much further on synthetic patterns than it does in use."""
    from sklearn.datasets import load_sample_images

    photos = map(Image.fromarray, load_sample_images().images)
    return np.stack([np.asarray(photo.resize((width, height))) for photo in photos])


def _agreement(path: Path, samples: Pixels, expected: Floats) -> float:
    encoder = OnnxEncoder(path, threads=1)
    embeddings = np.stack([encoder.embed(pixels) for pixels in samples])
    products = np.einsum("ij,ij->i", embeddings, expected, dtype=np.float64)
    lengths = (np.linalg.norm(each.astype(np.float64), axis=1) for each in (embeddings, expected))
    return float((products / math.prod(lengths)).min())
