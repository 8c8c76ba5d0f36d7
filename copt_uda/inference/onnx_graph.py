"""All of prediction as an ONNX graph round a network's own: resizing, the loop over windows, and the label values.

It is written in ONNX's text syntax, as PyTorch's exporter would copy the network for each window.
"""

import re
from collections.abc import Iterator, Sequence

import onnx
import onnx.inliner
import onnx.parser

from .preprocessing import Preprocessing

OPSET = 18
_IMPORTS = f'opset_import: ["": {OPSET}, "copt": 1]'
_LINEAR = 'Resize <mode = "linear", coordinate_transformation_mode = "half_pixel", axes = [2, 3]>'

# Each of these works on the rows of a 1×C×H×W tensor. Sizes are tensors of one element.
_FUNCTIONS = {
    # Area resizing: the differences of the running sum, read at the new rows' edges. It needs float64.
    "Shrink (x, new) => (y)": """
        old = Shape <start = 2, end = 3> (x)
        count = Add (new, n1)
        numbers = copt.Count (count)
        edges = Mul (numbers, old)
        below = Div (edges, new)
        last = Sub (old, n1)
        row = Min (below, last)
        passed = Mul (row, new)
        left = Sub (edges, passed)
        part = copt.Ratio (left, new)
        axis = Squeeze (n2)
        exact = Cast <to = 11> (x)
        sums = CumSum <exclusive = 1> (exact, axis)
        whole = Gather <axis = 2> (sums, row)
        cut = Gather <axis = 2> (x, row)
        share = Mul (cut, part)
        exact_share = Cast <to = 11> (share)
        at = Add (whole, exact_share)
        upper = Slice (at, n0, new, n2)
        lower = Slice (at, n1, count, n2)
        exact_total = Sub (lower, upper)
        total = Cast <to = 1> (exact_total)
        factor = copt.Ratio (new, old)
        y = Mul (total, factor)""",
    # As `window_starts`.
    "Starts (length, side, step) => (starts)": """
        last = Sub (length, side)
        reach = Add (last, step)
        under = Sub (reach, n1)
        steps = Div (under, step)
        count = Add (steps, n1)
        numbers = copt.Count (count)
        regular = Mul (numbers, step)
        starts = Min (regular, last)""",
    # The average of windows that lie one below the other in `x`. No more than four can cover a row.
    "Blend (x, starts, length, side, step) => (y)": """
        rows = copt.Count (length)
        count = Shape (starts)
        passed = Div (rows, step)
        next = Add (passed, n2)
        end = Min (next, count)"""
    + "".join(f"\n x{i}, w{i} = copt.Cover (x, starts, rows, side, end, n{i})" for i in range(1, 5))
    + """
        x12 = Add (x1, x2)
        x123 = Add (x12, x3)
        total = Add (x123, x4)
        cover = Sum (w1, w2, w3, w4)
        y = Div (total, cover)""",
    # What the window `back` places before `end` gives each row, and whether it covers the row at all.
    "Cover (x, starts, rows, side, end, back) => (y, weight)": """
        wanted = Sub (end, back)
        window = Max (wanted, n0)
        start = Gather (starts, window)
        offset = Sub (rows, start)
        last = Sub (side, n1)
        capped = Min (offset, last)
        inside = Max (capped, n0)
        exists = Equal (wanted, window)
        reaches = Equal (offset, inside)
        covers = And (exists, reaches)
        weight = copt.Ratio (covers, n1)
        first = Mul (window, side)
        row = Add (first, inside)
        taken = Gather <axis = 2> (x, row)
        y = Mul (taken, weight)""",
    "Count (count) => (numbers)": """
        start = Squeeze (n0)
        stop = Squeeze (count)
        step = Squeeze (n1)
        numbers = Range (start, stop, step)""",
    # As floats, one for each row.
    "Ratio (a, b) => (column)": """
        above = Cast <to = 1> (a)
        below = Cast <to = 1> (b)
        ratio = Div (above, below)
        column = Unsqueeze (ratio, n1)""",
    # A loop's N×1×K×H×W results, one below the other.
    "Stack (x) => (y)": """
        moved = Transpose <perm = [1, 2, 0, 3, 4]> (x)
        first = Shape <end = 2> (moved)
        last = Shape <start = 4> (moved)
        rest = Neg (n1)
        shape = Concat <axis = 0> (first, rest, last)
        y = Reshape (moved, shape)""",
    "Turn (x) => (y)": "y = Transpose <perm = [0, 1, 3, 2]> (x)",
}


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
                by_area = copt.Turn (small_turned)
            }},
            else_branch = linear () => (float[1, 3, ?, ?] bilinear) {{
                bilinear = {_LINEAR} (image, , , new)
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
    functions = (f'<domain: "copt", {_IMPORTS}> {head} {_block(nodes)}' for head, nodes in _FUNCTIONS.items())
    nodes = f"""
        size = Shape <start = 2> (image)
        {_fitting(rule.size)}
        {_sliding(rule.window)}
        logits = {_LINEAR} (averaged, , , size)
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
