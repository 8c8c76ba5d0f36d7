"""All of prediction as an ONNX graph round a network's own: resizing, the loop over windows, and the label values.

It is written in ONNX's text syntax, as PyTorch's exporter would copy the network for each window.
"""

import re
from collections.abc import Iterator, Sequence

import onnx
import onnx.inliner
import onnx.parser

from .onnx_functions import FUNCTIONS
from .preprocessing import Preprocessing

OPSET = 18
_IMPORTS = f'opset_import: ["": {OPSET}, "copt": 1]'


def _block(nodes: str) -> str:
    """With the constants n0, n1, … that the nodes use. onnxruntime warns of any other."""
    numbers = (f"n{i} = Constant <value_ints = [{i}]> ()" for i in sorted(set(re.findall(r"\bn(\d)\b", nodes))))
    return f"{{ {' '.join(numbers)} {nodes} }}"


def _fitting(limit: tuple[int, int] | None) -> str:
    """From `image` to `fitted`, as `fitted_size` and `resize_image`."""
    if limit is None:
        return "fitted = Identity (image)"
    return f"""
        sides = Cast <to = 11> (size)
        longest = ReduceMax (sides)
        shortest = ReduceMin (sides)
        own = Concat <axis = 0> (longest, shortest)
        limit = Constant <value = double[2] {{{max(limit)}, {min(limit)}}}> ()
        factors = Div (limit, own)
        factor = ReduceMin (factors)
        scaled = Mul (sides, factor)
        half = Constant <value = double {{0.5}}> ()
        raised = Add (scaled, half)
        rounded = Cast <to = 7> (raised)
        new = Max (rounded, n1)
        new_height, new_width = Split <num_outputs = 2> (new)
        old_width = Shape <start = 3> (image)
        twice = Mul (new_width, n2)
        reach = Add (twice, n1)
        skips_pixels = Less (reach, old_width)
        fitted = If (skips_pixels) <
            then_branch = area () => (float[1, 3, ?, ?] by_area) {{
                lower = copt.Shrink (image, new_height)
                lower_turned = copt.Turn (lower)
                small_turned = copt.Shrink (lower_turned, new_width)
                small = copt.Turn (small_turned)
                by_area = Round (small)
            }},
            else_branch = linear () => (float[1, 3, ?, ?] bilinear) {{
                turned = copt.Turn (image)
                widened_turned = copt.Linear (turned, new_width)
                widened = copt.Turn (widened_turned)
                bilinear = copt.Linear (widened, new_height)
            }}
        >"""


def _sliding(window: int | None) -> str:
    """From `fitted` to `averaged`, as `sliding_bands`."""
    if window is None:
        return "averaged = copt.Network (fitted)"
    return f"""
        window = Constant <value_ints = [{window}]> ()
        step = Div (window, n2)
        fitted_height = Shape <start = 2, end = 3> (fitted)
        fitted_width = Shape <start = 3> (fitted)
        high = Min (fitted_height, window)
        wide = Min (fitted_width, window)
        tops = copt.Starts (fitted_height, high, step)
        lefts = copt.Starts (fitted_width, wide, step)
        down = Size (tops)
        across = Size (lefts)
        strips = Loop (down, "") <body = each_strip (int64 i, bool going) => (bool go_on, float[1, ?, ?, ?] strip) {{
            go_on = Identity (going)
            top_number = Gather (tops, i)
            top = Unsqueeze (top_number, n0)
            bottom = Add (top, high)
            band = Slice (fitted, top, bottom, n2)
            parts = Loop (across, "") <body = each_window (int64 j, bool on) => (bool still, float[1, ?, ?, ?] part) {{
                still = Identity (on)
                left_number = Gather (lefts, j)
                left = Unsqueeze (left_number, n0)
                right = Add (left, wide)
                crop = Slice (band, left, right, n3)
                predicted = copt.Network (crop)
                part = copt.Turn (predicted)
            }}>
            all_parts = copt.Stack (parts)
            strip_turned = copt.Blend (all_parts, lefts, fitted_width, wide, step)
            strip = copt.Turn (strip_turned)
        }}>
        all_strips = copt.Stack (strips)
        averaged = copt.Blend (all_strips, tops, fitted_height, high, step)"""


def whole_model(
    network: onnx.ModelProto, rule: Preprocessing, values: Sequence[int], size: tuple[int, int] | None
) -> onnx.ModelProto:
    """`network` turns RGB pixels into logits. The result takes images of `size` (width, height), or of any."""
    sides = f"{size[1]}, {size[0]}" if size else "height, width"
    functions = (f'<domain: "copt", {_IMPORTS}> {head} {_block(nodes)}' for head, nodes in FUNCTIONS.items())
    nodes = f"""
        size = Shape <start = 2> (image)
        {_fitting(rule.size)}
        {_sliding(rule.window)}
        channels = Shape <end = 2> (averaged)
        shape = Concat <axis = 0> (channels, size)
        logits = Resize <mode = "linear", coordinate_transformation_mode = "half_pixel"> (averaged, , , shape)
        best = ArgMax <axis = 1, keepdims = 0> (logits)
        values = Constant <value_ints = {list(values)}> ()
        mask = Gather (values, best)"""
    model = onnx.parser.parse_model(f"""
        <ir_version: {network.ir_version}, {_IMPORTS}, producer_name: "copt-uda">
        segmenter (float[1, 3, {sides}] image) => (float[1, {len(values)}, {sides}] logits, int64[1, {sides}] mask)
        {_block(nodes)}
        {" ".join(functions)}""")
    model = onnx.inliner.inline_local_functions(model)
    for graph in list(_graphs(model.graph)):
        _put_in(graph, network.graph)
    del model.opset_import[:]
    model.opset_import.extend(network.opset_import)
    return model


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    for node in graph.node:
        if node.op_type == "Loop":
            yield from _graphs(node.attribute[0].g)
    yield graph


def _put_in(graph: onnx.GraphProto, network: onnx.GraphProto) -> None:
    """Put the network's nodes and weights where `graph` calls it."""
    for at, call in enumerate(graph.node):
        if call.op_type == "Network":
            enter = onnx.helper.make_node("Identity", call.input, [network.input[0].name])
            leave = onnx.helper.make_node("Identity", [network.output[0].name], call.output)
            del graph.node[at]
            for offset, node in enumerate([enter, *network.node, leave]):
                graph.node.insert(at + offset, node)
            graph.initializer.extend(network.initializer)
            return
