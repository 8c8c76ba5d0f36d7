"""The report's charts, each as a PNG."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from copt_uda.classes import ClassSet
from copt_uda.loss import CoPTLoss

from ..records.history import LOSS, SHARE, History
from .plots import MOST_NAMES, class_legend, hex_colours, new_figure, png, short


def _marker(history: History) -> str:
    return "." if len(history.rows) < 30 else ""


def curves(history: History, adapting: History) -> bytes:
    """`adapting` has the rows from the start of self-training on."""
    steps, has_teacher = history.column("step"), bool(adapting.rows)
    with new_figure(11, 3.1) as figure:
        panels = iter(figure.subplots(1, 1 + has_teacher + bool(history.validations), squeeze=False)[0])
        axes = next(panels)
        for name, values in history.columns(LOSS).items():
            positive = [value or np.nan for value in values]
            axes.plot(steps, positive, marker=_marker(history), label=name.replace("_", " "))
        axes.set(title="Loss terms, weighted", xlabel="step", yscale="log")
        axes.yaxis.set(major_formatter="{x:g}", minor_formatter="")
        axes.legend(frameon=False, fontsize=8, ncols=2)
        if has_teacher:
            axes = next(panels)
            axes.plot(adapting.column("step"), 100 * np.array(adapting.column("confident")), marker=_marker(history))
            axes.set(title="Confident target pixels (%)", xlabel="step", ylim=(0, 100))
        if history.validations:
            axes = next(panels)
            axes.plot(*zip(*((v["step"], v["miou"]) for v in history.validations), strict=True), marker="o")
            axes.set(title="Validation mIoU (%)", xlabel="step", xlim=(0, None))
        return png(figure)


def shares(history: History, classes: ClassSet) -> bytes:
    with new_figure(11, 3.8) as figure:
        axes = figure.subplots()
        for values, colour in zip(history.columns(SHARE).values(), hex_colours(classes), strict=True):
            axes.plot(history.column("step"), 100 * np.array(values), color=colour, marker=_marker(history))
        axes.set_yscale("symlog", linthresh=0.01)
        axes.set(xlabel="step", ylabel="% of the pseudo-labels", ylim=(0, 100))
        axes.yaxis.set(major_formatter="{x:g}")
        class_legend(figure, classes)
        return png(figure)


def confusion(counts: list[list[float]], classes: ClassSet) -> bytes:
    matrix = np.array(counts)[:, :-1]
    with new_figure(6.2, 5.4) as figure:
        axes = figure.subplots()
        percent = 100 * matrix / np.maximum(matrix.sum(1, keepdims=True), 1e-12)
        _heat_map(axes, percent, classes.names, cmap="Blues", vmax=100)
        axes.set(title="% of each true class", xlabel="predicted", ylabel="true")
        return png(figure)


def covariances(copt: CoPTLoss, classes: ClassSet) -> bytes | None:
    seen = copt.bank.ne(0).any(1, keepdim=True)
    indices = seen.flatten().nonzero().flatten().tolist()
    if len(indices) < 2:
        return None
    with new_figure(11, 4.9) as figure:
        for axes, title, values in zip(
            figure.subplots(1, 2), ("Pixels (memory bank)", "Text"), (copt.bank, copt.text), strict=True
        ):
            matrix = copt.covariance(values, seen).cpu().numpy()[np.ix_(indices, indices)]
            _heat_map(axes, matrix / (np.linalg.norm(matrix) or 1), [classes.names[i] for i in indices])
            axes.set_title(title)
        return png(figure)


def _heat_map(axes: Axes, matrix: NDArray[Any], names: Sequence[str], **style: Any) -> None:
    axes.figure.colorbar(axes.imshow(matrix, interpolation="nearest", **style), ax=axes, shrink=0.8)
    if len(names) <= MOST_NAMES:
        size = min(9, 260 / len(names))
        axes.set_xticks(range(len(names)), short(names), rotation=90, fontsize=size)
        axes.set_yticks(range(len(names)), short(names), fontsize=size)
