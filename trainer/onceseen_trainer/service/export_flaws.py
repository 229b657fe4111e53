"""A model that inspects parts, as one ONNX graph that takes all the tiles of a part."""

from collections.abc import Sequence

import numpy as np
import onnx
import onnx.compose
from onnx import TensorProto, helper

from onceseen_protocol.images.views import TILE_PATCHES
from onceseen_protocol.models.manifest import Manifest, Product
from onceseen_trainer.encoders.onnx_graphs import build_graph
from onceseen_trainer.learners.contract import Tensors

_OF_A_PRODUCT = "flat_scores", "flaw_score", "kind"
_BEFORE = """
    each_tile = Unsqueeze(pixels, n1)
    patches = Reshape(grids, as_patches)
    mean = ReduceMean(patches, n0)
    look = LpNormalization <axis = 1> (mean)
"""
_CHOOSING = "product = ArgMax <axis = 1, keepdims = 0> (likenesses)"
_AFTER = """
    patch_scores = Reshape(flat_scores, as_tiles)
    flawed = Greater(flaw_score, one)
    label = Where(flawed, kind, good)
"""
_VERDICT = """
    flat_scores = Div(own_scores, threshold)
    flaw_score = Div(score, threshold)
    nearest = ArgMin(distances)
    kind = Gather(labels, nearest)
"""


def inspecting_graph(
    encoder: onnx.ModelProto,
    head: onnx.ModelProto,
    banks: Sequence[onnx.ModelProto],
    manifest: Manifest,
) -> onnx.ModelProto:
    """The encoder runs on one tile at a time, as on a node, and only one product's bank runs."""
    width = head.graph.input[0].type.tensor_type.shape.dim[1].dim_value
    whole = {"n0": [0], "n1": [1], "as_patches": [-1, width], "as_tiles": [-1, *[TILE_PATCHES] * 2]}
    whole |= {"good": [manifest.labels.index(manifest.good or "")]}
    whole |= {f"number{n}": [n] for n in range(len(banks) - 1)}
    constants = {name: np.array(value, np.int64) for name, value in whole.items()}
    inputs = f"uint8[tiles, {', '.join(map(str, manifest.preprocessing.shape))}] pixels"
    outputs = "bool[1] flawed, float[1] flaw_score, int64[1] label"
    outputs += f", float[tiles, {TILE_PATCHES}, {TILE_PATCHES}] patch_scores"
    signature, body = f"onceseen ({inputs}) => ({outputs})", _BEFORE + _CHOOSING + _AFTER
    model = onnx.load_from_string(
        build_graph(signature, body, constants | {"one": np.ones(1, "f")})
    )
    first, *pooling, choosing, reshaping, judging, naming = model.graph.node

    tiles = onnx.compose.add_prefix_graph(encoder.graph, "encoder/")
    scanning = helper.make_node("Scan", ["each_tile"], ["grids"], body=tiles, num_scan_inputs=1)
    routing = _wired(head.graph, "head/", {"embedding": "look", "scores": "likenesses"})
    branches = [
        _branch(bank.graph, product, manifest.labels, f"product{n}/")
        for n, (bank, product) in enumerate(zip(banks, manifest.products, strict=True))
    ]
    chosen = branches.pop()
    for number, branch in reversed(list(enumerate(branches))):
        names = [f"from{number}/{name}" for name in _OF_A_PRODUCT]
        nodes = [
            helper.make_node("Equal", ["product", f"number{number}"], [f"is{number}"]),
            helper.make_node("If", [f"is{number}"], names, then_branch=branch, else_branch=chosen),
        ]
        chosen = helper.make_graph(nodes, f"from{number}", [], _declared(names))
    pairs = zip(chosen.output, _OF_A_PRODUCT, strict=True)
    renaming = [helper.make_node("Identity", [own.name], [name]) for own, name in pairs]
    nodes = [first, scanning, *pooling, *routing.node, choosing, *chosen.node, *renaming]
    graph = helper.make_graph(
        [*nodes, reshaping, judging, naming],
        model.graph.name,
        model.graph.input,
        model.graph.output,
        [*model.graph.initializer, *routing.initializer, *chosen.initializer],
    )
    model.graph.CopyFrom(graph)
    return model


def _wired(graph: onnx.GraphProto, prefix: str, links: dict[str, str]) -> onnx.GraphProto:
    """With names of its own, but for those that it shares."""
    graph = onnx.compose.add_prefix_graph(graph, prefix)
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [links.get(name.removeprefix(prefix), name) for name in names]
    return graph


def _branch(
    bank: onnx.GraphProto, product: Product, labels: list[str], prefix: str
) -> onnx.GraphProto:
    # The good patches come first, and a flaw that is nearest to those is of no known kind.
    numbers = np.array([-1, *map(labels.index, product.kinds)], np.int64)
    constants: Tensors = {"threshold": np.array(product.threshold, np.float32), "labels": numbers}
    verdict = onnx.load_from_string(build_graph("verdict () => ()", _VERDICT, constants)).graph
    links = {"embedding": "patches", "patch_scores": f"{prefix}own_scores"}
    own, verdict = _wired(bank, prefix, links), _wired(verdict, prefix, {})
    for node in verdict.node:
        node.input[:] = [prefix + name.removeprefix(prefix) for name in node.input]
    outputs = _declared([prefix + name for name in _OF_A_PRODUCT])
    initializers = [*own.initializer, *verdict.initializer]
    return helper.make_graph([*own.node, *verdict.node], prefix, [], outputs, initializers)


def _declared(names: Sequence[str]) -> list[onnx.ValueInfoProto]:
    kinds = TensorProto.FLOAT, TensorProto.FLOAT, TensorProto.INT64
    return [helper.make_tensor_value_info(*pair, [None]) for pair in zip(names, kinds, strict=True)]
