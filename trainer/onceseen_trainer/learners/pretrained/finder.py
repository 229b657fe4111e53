"""Solving a finder from its tallies, and writing it as an ONNX graph."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, optimize
from scipy.linalg import lapack

from onceseen_protocol.boxes import MAX_BOXES
from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.encoders.onnx_graphs import build_graph
from onceseen_trainer.learners.pretrained.patches import (
    NEIGHBOURS,
    STRIPS,
    TINY,
    TO_BOTTOMS,
    TO_SIDES,
    TO_TOPS,
    Layout,
)

# These were chosen on the validation photos of the chess pieces and the blood cells. The ridges
# are shares of a feature's mean square.
_HEAT_RIDGE, _SHAPE_RIDGE = 0.05, 0.05
_LEAST_HEAT = 0.1
# An object's presence is a half at the first heat, and rises as steeply as the second says.
_HALF_PRESENT, _STEEPNESS = 0.45, 10
# A box suppresses the weaker ones that overlap it so much, and is averaged with those that do more.
_SUPPRESSING, _AGREEING = 0.3, 0.5
_SHAPE_TARGETS = 4


def export_finder(
    scenes: Floats, shapes: Floats, classes: Sequence[Floats], layout: Layout
) -> bytes:
    """Given the tallies of the scenes, of the boxes' shapes, and of each class's boxes."""
    size = len(classes[0]) - 2
    products = lapack.dtpttr(size + _SHAPE_TARGETS, shapes[1:])[0]
    shape = _ridge(products[:size, :size], products[:size, size:], _SHAPE_RIDGE)
    heat = _heat_weights(lapack.dtpttr(size, scenes[1:])[0], np.stack(classes))
    return _graph(np.column_stack([heat, shape]), layout)


def _ridge(upper: Floats, targets: Floats, share: float) -> Floats:
    """The last feature is the constant, which is left free."""
    ridge = np.append(np.full(len(upper) - 1, share * upper.diagonal()[:-1].mean()), TINY)
    weights: Floats = linalg.cho_solve(linalg.cho_factor(upper + np.diag(ridge)), targets)
    return weights


def _heat_weights(products: Floats, classes: Floats) -> Floats:
    """The least heat over all patches that still gives each class's centres their full heat.

    Nothing is ever taught as background, so a lesson may leave objects unboxed, and
    a rare class is found as well as a common one."""
    wanted, centres = classes[:, 1] / classes[:, 0], classes[:, 2:] / classes[:, :1]
    each = _ridge(products, centres.T, _HEAT_RIDGE)
    responses = centres @ each
    root = linalg.cholesky(responses + np.diag(TINY * responses.diagonal()))
    shares = optimize.nnls(root, linalg.solve_triangular(root, wanted, trans="T"))[0]
    weights: Floats = each @ shares
    return weights


def _graph(weights: Floats, layout: Layout) -> bytes:
    rows, columns, values = layout.rows, layout.columns, layout.own + layout.width
    patches, borrowed, maps = rows * columns, layout.borrowed, weights.shape[1]
    kernel = np.zeros((maps, borrowed, 3, 3))
    for number, (down, across) in enumerate(NEIGHBOURS):
        kernel[:, :, down, across] = weights[number * borrowed :][:borrowed].T
    own = weights[len(NEIGHBOURS) * borrowed : -1]
    floats = {
        "kernel": kernel,
        "own_weights": np.vstack([own, np.zeros((layout.width, maps))]),
        "bias": weights[-1],
        "patch_centres": layout.centres,
        "extent": [columns, rows] * 2,
        "column_starts": np.arange(columns),
        "column_ends": np.arange(columns) + 1,
        "row_starts": np.arange(rows),
        "row_ends": np.arange(rows) + 1,
        "to_lefts": TO_SIDES[:, :1],
        "to_rights": TO_SIDES[:, 1:],
        "to_tops": TO_TOPS,
        "to_bottoms": TO_BOTTOMS,
        "least_log": -1,
        "most_log": np.log(max(rows, columns)),
        "least_heat": [_LEAST_HEAT],
        "suppressing": [_SUPPRESSING],
        "agreeing": _AGREEING,
        "half_present": _HALF_PRESENT,
        "steepness": _STEEPNESS,
        "zero": 0,
        "half": 0.5,
        "strip_length": STRIPS**-0.5,
        "tiny": TINY,
        "a_little": 0.001,
    }
    whole_numbers = {
        **{f"n{number}": [number] for number in range(4)},
        "second": 2,
        "as_grid": [patches, values],
        "as_image": [1, borrowed, rows, columns],
        "as_maps": [maps, patches],
        "map_widths": [1, 2, 2],
        "borrowed": [borrowed],
        "token_start": [layout.own],
        "token_end": [values],
        "most_boxes": [MAX_BOXES],
        "as_scores": [1, 1, patches],
        "as_masks": [-1, patches],
        "as_embeddings": [-1, STRIPS * layout.width],
    }
    constants = {name: np.array(value, np.float32) for name, value in floats.items()}
    constants |= {name: np.array(value, np.int64) for name, value in whole_numbers.items()}
    inputs = f"float[1, {patches * values}] embedding"
    outputs = "float[found, 4] boxes, float[found] presence"
    outputs += f", float[found, {STRIPS * layout.width}] embeddings"
    return build_graph(f"finder ({inputs}) => ({outputs})", _MAPS + _BOXES + _POOLING, constants)


# Each patch gives its heat, and the box that it would be in.
_MAPS = """
    grid = Reshape(embedding, as_grid)
    firsts = Slice(grid, n0, borrowed, n1)
    by_component = Transpose(firsts)
    image = Reshape(by_component, as_image)
    convolved = Conv <pads = [1, 1, 1, 1]> (image, kernel)
    by_map = Reshape(convolved, as_maps)
    from_neighbours = Transpose(by_map)
    from_itself = Gemm(grid, own_weights, bias)
    maps = Add(from_neighbours, from_itself)
    heat, way, log_sides = Split <axis = 1> (maps, map_widths)

    safe_log_sides = Clip(log_sides, least_log, most_log)
    sides = Exp(safe_log_sides)
    step = Mul(way, sides)
    centre = Add(patch_centres, step)
    half_sides = Mul(sides, half)
    start = Sub(centre, half_sides)
    end = Add(centre, half_sides)
    proposed = Concat <axis = 1> (start, end)
"""
# The hottest is always kept, so that no output is ever empty.
_BOXES = """
    as_batch = Unsqueeze(proposed, n0)
    heats = Reshape(heat, as_scores)
    hottest = ReduceMax <keepdims = 0> (heat, n0)
    under_hottest = Sub(hottest, a_little)
    enough = Min(least_heat, under_hottest)
    chosen = NonMaxSuppression(as_batch, heats, most_boxes, suppressing, enough)
    kept = Gather <axis = 1> (chosen, second)

    kept_start = Gather(start, kept)
    kept_end = Gather(end, kept)
    each_start = Unsqueeze(kept_start, n1)
    each_end = Unsqueeze(kept_end, n1)
    shared_start = Max(each_start, start)
    shared_end = Min(each_end, end)
    signed_shared = Sub(shared_end, shared_start)
    shared_sides = Relu(signed_shared)
    shared = ReduceProd <keepdims = 0> (shared_sides, n2)
    areas = ReduceProd(sides, n1)
    kept_areas = Gather(areas, kept)
    other_areas = Transpose(areas)
    both_areas = Add(kept_areas, other_areas)
    joint = Sub(both_areas, shared)
    overlap = Div(shared, joint)

    agrees = Greater(overlap, agreeing)
    is_warm = Greater(heat, enough)
    squares = Mul(heat, heat)
    safe_squares = Add(squares, tiny)
    say = Where(is_warm, safe_squares, zero)
    says = Transpose(say)
    votes = Where(agrees, says, zero)
    shares = LpNormalization <axis = 1, p = 1> (votes)
    averaged = MatMul(shares, proposed)
    not_before = Relu(averaged)
    inside = Min(not_before, extent)
    boxes = Div(inside, extent)

    kept_heat = Gather(heat, kept)
    flat_heat = Squeeze(kept_heat, n1)
    over_half = Sub(flat_heat, half_present)
    logit = Mul(over_half, steepness)
    presence = Sigmoid(logit)
"""
_POOLING = """
    lefts = MatMul(inside, to_lefts)
    rights = MatMul(inside, to_rights)
    from_across = Max(lefts, column_starts)
    to_across = Min(rights, column_ends)
    signed_across = Sub(to_across, from_across)
    bare_across = Relu(signed_across)
    across = Add(bare_across, tiny)

    tops = MatMul(inside, to_tops)
    bottoms = MatMul(inside, to_bottoms)
    each_top = Unsqueeze(tops, n2)
    each_bottom = Unsqueeze(bottoms, n2)
    from_down = Max(each_top, row_starts)
    to_down = Min(each_bottom, row_ends)
    signed_down = Sub(to_down, from_down)
    bare_down = Relu(signed_down)
    down = Add(bare_down, tiny)

    by_row = Unsqueeze(down, n3)
    for_strips = Unsqueeze(across, n1)
    by_column = Unsqueeze(for_strips, n1)
    covered = Mul(by_row, by_column)
    masks = Reshape(covered, as_masks)
    tokens = Slice(grid, token_start, token_end, n1)
    sums = MatMul(masks, tokens)
    strips = LpNormalization <axis = 1> (sums)
    scaled = Mul(strips, strip_length)
    embeddings = Reshape(scaled, as_embeddings)
"""
