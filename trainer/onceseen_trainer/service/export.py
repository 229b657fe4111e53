"""A version as one ONNX file, for runtimes that know nothing of stores."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnx.compose
import onnx.parser
from onnx import TensorProto, helper, numpy_helper

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.files import FileRef, make_folder, write_atomically
from onceseen_protocol.models.manifest import FORMATS, Manifest
from onceseen_protocol.models.objects import PRESENT
from onceseen_protocol.models.store import Store, read_file
from onceseen_protocol.text import printable
from onceseen_trainer.encoders.onnx_graphs import widened
from onceseen_trainer.service.export_flaws import inspecting_graph

_NAME = "onceseen"
_TRITON_TYPES = {TensorProto.UINT8: "UINT8", TensorProto.FLOAT: "FP32", TensorProto.BOOL: "BOOL"}
_TRITON_TYPES |= {TensorProto.INT64: "INT64"}


def as_one_file(store: Store, manifest: Manifest, precision: str | None) -> onnx.ModelProto:
    files = {variant.precision: variant.file for variant in manifest.encoder.variants}
    precision = precision or next(iter(files))
    if precision not in files:
        raise OnceseenError(f"Version {manifest.version} has an encoder in {' and '.join(files)}.")

    def loaded(file: FileRef) -> onnx.ModelProto:
        return onnx.load_from_string(b"".join(read_file(store, file)))

    if manifest.products:
        banks = [loaded(product.bank) for product in manifest.products]
        model = inspecting_graph(loaded(files[precision]), loaded(manifest.head), banks, manifest)
    else:
        model = _naming_graph(loaded(files[precision]), loaded, manifest, precision == "int8")
    preprocessing = manifest.preprocessing
    facts = {
        "format": FORMATS[manifest.task],
        "task": manifest.task,
        "labels": manifest.labels,
        "classes": [
            manifest.classes[label].model_dump(exclude={"aliases"}) if manifest.classes else None
            for label in manifest.labels
        ],
        "preprocessing": preprocessing.model_dump(),
        # The same, as Pillow's arguments.
        "draft_size": [preprocessing.draft_side] * 2,
        "box": preprocessing.box,
        "size": [preprocessing.width, preprocessing.height],
        "unknown_below": manifest.thresholds.unknown_below,
        "version": manifest.version,
        "home_id": manifest.home_id,
        "precision": precision,
    }
    helper.set_model_props(model, {name: json.dumps(value) for name, value in facts.items()})
    model.model_version = manifest.version
    return model


def _naming_graph(
    encoder: onnx.ModelProto,
    loaded: Callable[[FileRef], onnx.ModelProto],
    manifest: Manifest,
    is_int8: bool,
) -> onnx.ModelProto:
    model, link, outputs = encoder, "embedding", ["embedding"]
    if manifest.finder:
        link, outputs = "embeddings", ["boxes", "presence"]
        model = _joined(model, "embedding", loaded(manifest.finder), "finder/", [*outputs, link])
    model = _joined(
        model, link, loaded(manifest.head), "head/", ["scores", "familiarity", *outputs]
    )
    for tensor in (*model.graph.input, *model.graph.output):
        # An int8 encoder's scales span a batch, so its images would change each other's answers.
        first = tensor.type.tensor_type.shape.dim[0]
        if manifest.finder and tensor.name != "pixels":
            first.dim_param = "objects"
        elif is_int8 or manifest.finder:
            first.dim_value = 1
    _add_verdicts(model.graph, len(manifest.labels), manifest.thresholds.unknown_below)
    if manifest.finder:
        _keep_those_present(model.graph)
        _add_counts(model.graph, len(manifest.labels))
    return model


def _joined(
    first: onnx.ModelProto, link: str, second: onnx.ModelProto, prefix: str, outputs: list[str]
) -> onnx.ModelProto:
    second = onnx.compose.add_prefix(widened(second), prefix, rename_outputs=False)
    # A user's own encoder may be of a later dialect, in which a head means the same.
    second.ir_version = first.ir_version
    second.opset_import[0].version = next(o.version for o in first.opset_import if not o.domain)
    links = [(link, f"{prefix}embedding")]
    model = onnx.compose.merge_models(
        first, second, links, inputs=["pixels"], outputs=outputs, name=_NAME, producer_name=_NAME
    )
    # Merging lists the two files' opsets one after the other.
    del model.opset_import[:]
    model.opset_import.extend(first.opset_import)
    return model


def _keep_those_present(graph: onnx.GraphProto) -> None:
    """The faint proposals serve only to measure a model."""
    outputs = [tensor.name for tensor in graph.output]
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [f"all_{name}" if name in outputs else name for name in names]
    graph.initializer.append(numpy_helper.from_array(np.array(PRESENT, np.float32), "least"))
    graph.node.append(helper.make_node("GreaterOrEqual", ["all_presence", "least"], ["is_there"]))
    for name in outputs:
        graph.node.append(helper.make_node("Compress", [f"all_{name}", "is_there"], [name], axis=0))


def _add_counts(graph: onnx.GraphProto, classes: int) -> None:
    """Of the known objects, by class."""
    body = """
        answers = Hardmax(all_scores)
        is_known = Not(all_unknown)
        is_counted = And(is_known, is_there)
        ones = Cast <to = 1> (is_counted)
        counts = MatMul(ones, answers)
    """
    graph.node.extend(map(onnx.parser.parse_node, body.strip().splitlines()))
    graph.output.append(helper.make_tensor_value_info("counts", TensorProto.FLOAT, [classes]))


def _add_verdicts(graph: onnx.GraphProto, classes: int, threshold: float | None) -> None:
    limit = np.array(-np.inf if threshold is None else threshold, np.float32)
    graph.initializer.append(numpy_helper.from_array(limit, "unknown_below"))
    graph.node.append(helper.make_node("Softmax", ["scores"], ["confidences"]))
    graph.node.append(helper.make_node("Less", ["familiarity", "unknown_below"], ["unknown"]))
    first = graph.output[0].type.tensor_type.shape.dim[0]
    rows = first.dim_value or first.dim_param
    graph.output.insert(0, helper.make_tensor_value_info("unknown", TensorProto.BOOL, [rows]))
    shares = helper.make_tensor_value_info("confidences", TensorProto.FLOAT, [rows, classes])
    graph.output.insert(0, shares)


def write_triton_repository(model: onnx.ModelProto, labels: list[str], root: Path) -> Path:
    """Triton may be polling the folder, so the version appears whole."""
    folder = root / _NAME
    make_folder(folder)
    # The labels are one list for all versions, so only this version may be served.
    config = [f'name: "{_NAME}"', 'platform: "onnxruntime_onnx"', "max_batch_size: 0"]
    config.append(f"version_policy {{ specific {{ versions: {model.model_version} }} }}")
    for side, tensors in {"input": model.graph.input, "output": model.graph.output}.items():
        for tensor in tensors:
            kind = tensor.type.tensor_type
            dims = [dimension.dim_value or -1 for dimension in kind.shape.dim]
            fields = f'name: "{tensor.name}" data_type: TYPE_{_TRITON_TYPES[kind.elem_type]}'
            names = ' label_filename: "labels.txt"' if tensor.name == "confidences" else ""
            config.append(f"{side} {{ {fields} dims: {dims}{names} }}")
    file = folder / str(model.model_version) / "model.onnx"
    if file.parent.exists():
        write_atomically(file, [model.SerializeToString()])
    else:
        with tempfile.TemporaryDirectory(prefix="partial-", dir=folder) as scratch:
            write_atomically(Path(scratch, "new", file.name), [model.SerializeToString()])
            Path(scratch, "new").rename(file.parent)
    write_atomically(folder / "labels.txt", (f"{printable(name)}\n".encode() for name in labels))
    write_atomically(folder / "config.pbtxt", (f"{line}\n".encode() for line in config))
    return file
