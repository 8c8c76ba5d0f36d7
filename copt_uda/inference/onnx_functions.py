"""The exported graph's building blocks, in ONNX's text syntax. n0, n1, … are the constants [0], [1], …"""

# Each of these works on the rows of a 1×C×H×W tensor. Sizes are tensors of one element.
FUNCTIONS = {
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
    # As PyTorch resizes bytes: with 16-bit weights, and rounding after each axis. Networks notice one grey level.
    "Linear (x, new) => (y)": """
        old = Shape <start = 2, end = 3> (x)
        numbers = copt.Count (new)
        doubled = Mul (numbers, n2)
        odd = Add (doubled, n1)
        centres = Mul (odd, old)
        shifted = Sub (centres, new)
        whole = Mul (new, n2)
        last = Sub (old, n1)
        end = Mul (last, whole)
        capped = Min (shifted, end)
        places = Max (capped, n0)
        upper = Div (places, whole)
        next = Add (upper, n1)
        lower = Min (next, last)
        past = Mod (places, whole)
        before = Sub (whole, past)
        nearest = ReduceMin (past)
        between = Min (nearest, n1)
        bits = Add (between, n1)
        coarse = Constant <value_ints = [16384]> ()
        unit = Mul (bits, coarse)
        from_upper = copt.Weigh (x, upper, before, new, unit)
        from_lower = copt.Weigh (x, lower, past, new, unit)
        half = copt.Ratio (n1, n2)
        total = Add (from_upper, from_lower)
        raised = Add (total, half)
        y = Floor (raised)""",
    # Rows, times `share` / (2 `new`) rounded to a multiple of 1 / `unit`.
    "Weigh (x, rows, share, new, unit) => (y)": """
        scaled = Mul (share, unit)
        raised = Add (scaled, new)
        whole = Mul (new, n2)
        units = Div (raised, whole)
        weights = copt.Ratio (units, unit)
        taken = Gather <axis = 2> (x, rows)
        y = Mul (taken, weights)""",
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
