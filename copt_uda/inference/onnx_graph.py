"""All of prediction as an ONNX graph round a network's own: resizing, the loop over windows, and the label values.

It is built by hand, as PyTorch's exporter would copy the network for each window. `op` adds a node to the graph that
is being built. Maps are 1×C×H×W, and a length is a tensor of one element.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnxscript import GraphBuilder, ir, optimizer

from .preprocessing import Preprocessing, shrink_rows, shrinks_by_area

OPSET = 20
"""The first with a GELU node. OpenCV crashes on the nodes that stand in for one."""
FLOAT, DOUBLE, INT64, BOOL = ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.INT64, ir.DataType.BOOL
ROWS, COLUMNS = 2, 3

Step = Callable[[Any, Any], Any]
"""From `op` and a map to another map."""


def whole_model(
    network: ir.Model, rule: Preprocessing, values: Sequence[int], size: tuple[int, int] | None
) -> onnx.ModelProto:
    """`network` turns RGB pixels into logits. The result takes images of `size` (width, height), or of any."""
    sides: list[int | str] = [size[1], size[0]] if size else ["height", "width"]
    graph = ir.Graph([], [], nodes=[], opset_imports=network.opset_imports, name="segmenter")
    builder = GraphBuilder(graph)
    op, image = builder.op, builder.input("image", FLOAT, [1, 3, *sides])

    fitted = image
    if size:
        fitted = _resize(op, image, size, rule.working_size(size))
    elif rule.fits_images or (rule.framing == "tiles" and rule.scale not in (None, 1)):
        fitted = _resize_any(op, image, rule)
    fitted = op.Identity(fitted)
    predict: Step = partial(_run, network.graph)
    if rule.window and not (size and max(rule.working_size(size)) <= rule.window):
        predict = partial(_slide, partial(_slide, predict, rule, COLUMNS), rule, ROWS)
    averaged = op.Identity(predict(op, fitted))
    shape = [1, len(values), *sides] if size else op.Concat([1, len(values)], op.Shape(image, start=ROWS), axis=0)
    logits = op.Resize(averaged, None, None, shape, mode="linear", coordinate_transformation_mode="half_pixel")
    model = ir.Model(graph, ir_version=network.ir_version, producer_name="copt-uda")
    if size:  # what depends on the size alone becomes a constant
        graph.outputs.extend([fitted, logits])
        optimizer.fold_constants(model)
        logits, fitted = graph.outputs.pop(), graph.outputs.pop()
    mask = op.Gather(list(values), op.ArgMax(logits, axis=1, keepdims=0))
    mask = op.Reshape(mask, [1, *sides]) if size else mask  # OpenCV 4 would add an axis

    for number, node in enumerate(graph.all_nodes()):  # the builder repeats its names in loops and branches
        node.name = f"{node.op_type}.{number}"
        node.metadata_props.clear()  # stack traces, with the paths of this computer
        for output in node.outputs:
            output.name = f"{node.name}.{output.index()}"
    fitted.name, averaged.name = "fitted", "averaged"
    for value, name, kind, first in ((logits, "logits", FLOAT, [1, len(values)]), (mask, "mask", INT64, [1])):
        value.dtype, value.shape = kind, ir.Shape([*first, *sides])
        builder.add_output(value, name)
    graph.outputs.append(fitted)  # the check against PyTorch reads it, even if nothing else does
    optimizer.remove_unused_nodes(model)
    graph.outputs.pop()
    return ir.to_proto(model)


def _run(network: ir.Graph, op: Any, pixels: Any) -> Any:
    """Move the network's nodes and weights into the graph."""
    nodes, weights, logits = list(network), list(network.initializers.values()), network.outputs.pop()
    network.inputs[0].replace_all_uses_with(pixels)
    network.remove(nodes)
    network.initializers.clear()
    op.builder.graph.extend(nodes)
    op.builder.graph.initializers.update({weight.name: weight for weight in weights})
    return logits


def _slide(predict: Step, rule: Preprocessing, axis: int, op: Any, maps: Any) -> Any:
    """The average of `predict` over windows along one axis, as in `sliding_bands`."""
    assert rule.window
    length, overlap = _length(op, maps, axis), rule.overlap_pixels
    step = rule.window // 2 if overlap is None else rule.window - overlap
    side = op.Min(length, [rule.window])
    last = op.Sub(length, side)
    steps = op.Div(op.Add(last, step - 1), step)
    from_start = op.Range(1, op.Squeeze(op.Add(side, 1)), 1)
    from_edge = op.Min(from_start, 1 if overlap is None else op.Sub(op.Add(side, 1), from_start))
    weights = _along(op, op.Cast(from_edge, to=FLOAT), axis)

    def add_window(op: Any, number: Any, going: Any, total: Any, cover: Any) -> list[Any]:
        if overlap is None:
            start = op.Min(op.Mul(number, step), last)
        else:
            start = op.Div(op.Mul(number, last), op.Max(steps, 1))
        logits = predict(op, op.Slice(maps, start, op.Add(start, side), [axis]))
        placing = op.Concat(start, op.Sub(last, start), axis=0), None, [axis]
        total = op.Add(total, op.Pad(op.Mul(logits, weights), *placing))
        return [op.Identity(going), total, op.Add(cover, op.Pad(weights, *placing))]

    def state() -> list[ir.Value]:
        return [ir.val(f"going.{axis}", BOOL, []), ir.val(f"total.{axis}", FLOAT), ir.val(f"cover.{axis}", FLOAT)]

    body = op.builder.subgraph(add_window, [ir.val(f"number.{axis}", INT64, []), *state()], state())
    nothing = op.ConstantOfShape([1, 1, 1, 1])
    return op.Div(*op.Loop(op.Squeeze(op.Add(steps, 1)), True, nothing, nothing, body=body, _outputs=2))


def _resize(op: Any, image: Any, old: tuple[int, int], new: tuple[int, int]) -> Any:
    """As `resize_image`, between known sizes, and so without a branch or float64."""
    if old == new:
        return image
    if shrinks_by_area(old[0], new[0]):
        across, down = (shrink_rows(np.eye(a, dtype=np.uint8), b, range(b)) for a, b in zip(old, new, strict=True))
        lower = op.MatMul(op.Constant(value=ir.tensor(down)), image)
        return op.Round(op.MatMul(lower, op.Constant(value=ir.tensor(across.T))))
    return _interpolate(op, _interpolate(op, image, COLUMNS, [new[0]]), ROWS, [new[1]])


def _resize_any(op: Any, image: Any, rule: Preprocessing) -> Any:
    """As `working_size` and `resize_image`, for an image of unknown pixel size."""
    sides = op.Cast(op.Shape(image, start=ROWS), to=DOUBLE)
    if rule.framing == "scene" and rule.size:
        long, short = float(max(rule.size)), float(min(rule.size))
        factor = op.Min(op.Div(long, op.ReduceMax(sides)), op.Div(short, op.ReduceMin(sides)))
    else:
        factor = op.Constant(value=ir.tensor(np.array([rule.scale], np.float64)))
    rounded = op.Max(op.Cast(op.Add(op.Mul(sides, factor), 0.5), to=INT64), 1)
    height, width = op.Split(rounded, num_outputs=2, _outputs=2)

    def by_area(op: Any) -> Any:
        return op.Round(_shrink(op, _shrink(op, image, ROWS, height), COLUMNS, width))

    def bilinear(op: Any) -> Any:
        return _interpolate(op, _interpolate(op, image, COLUMNS, width), ROWS, height)

    then, otherwise = (op.builder.subgraph(branch, [], [ir.val("resized", FLOAT)]) for branch in (by_area, bilinear))
    skips_pixels = op.Less(op.Add(op.Mul(width, 2), 1), _length(op, image, COLUMNS))
    return op.If(skips_pixels, then_branch=then, else_branch=otherwise)


def _shrink(op: Any, maps: Any, axis: int, new: Any) -> Any:
    """Area resizing: the differences of the running sum, read at the new pixels' edges. It needs float64."""
    old = _length(op, maps, axis)
    edges = op.Mul(op.Range(0, op.Squeeze(op.Add(new, 1)), 1), old)
    cut = op.Min(op.Div(edges, new), op.Sub(old, 1))
    part = op.Mul(op.Gather(maps, cut, axis=axis), _ratio(op, op.Sub(edges, op.Mul(cut, new)), new, axis))
    whole = op.Gather(op.CumSum(op.Cast(maps, to=DOUBLE), axis, exclusive=1), cut, axis=axis)
    sums = op.Add(whole, op.Cast(part, to=DOUBLE))
    totals = op.Sub(op.Slice(sums, [1], op.Add(new, 1), [axis]), op.Slice(sums, [0], new, [axis]))
    return op.Mul(op.Cast(totals, to=FLOAT), _ratio(op, new, old, axis))


def _interpolate(op: Any, maps: Any, axis: int, new: Any) -> Any:
    """As PyTorch resizes bytes: with 16-bit weights, and rounding after each axis. Networks notice one grey level."""
    old, pixel = _length(op, maps, axis), op.Mul(new, 2)  # places count in this many parts of an old pixel
    last = op.Sub(old, 1)
    centres = op.Sub(op.Mul(op.Range(1, op.Squeeze(pixel), 2), old), new)
    places = op.Max(op.Min(centres, op.Mul(last, pixel)), 0)
    before, past = op.Div(places, pixel), op.Mod(places, pixel)
    unit = op.Mul(op.Add(op.Min(op.ReduceMin(past), 1), 1), 2**14)
    parts = []
    for neighbour, share in ((before, op.Sub(pixel, past)), (op.Min(op.Add(before, 1), last), past)):
        weights = _ratio(op, op.Div(op.Add(op.Mul(share, unit), new), pixel), unit, axis)
        parts.append(op.Mul(op.Gather(maps, neighbour, axis=axis), weights))
    return op.Floor(op.Add(op.Add(*parts), 0.5))


def _length(op: Any, maps: Any, axis: int) -> Any:
    return op.Shape(maps, start=axis, end=axis + 1)


def _ratio(op: Any, above: Any, below: Any, axis: int) -> Any:
    return _along(op, op.Div(op.Cast(above, to=FLOAT), op.Cast(below, to=FLOAT)), axis)


def _along(op: Any, vector: Any, axis: int) -> Any:
    """The vector as a map that runs along one axis."""
    return op.Reshape(vector, [1, 1, -1, 1] if axis == ROWS else [1, 1, 1, -1])
