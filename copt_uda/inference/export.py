"""Export to ONNX, checked against PyTorch before it is kept."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import UserError, first_line
from ..io.files import atomic_path
from ..models.layers import resize
from ..models.windows import window_starts
from ..precision import true_float32
from .model_file import Model
from .preprocessing import fitted_size, needs_antialiasing

TOLERANCE = 1e-3
"""The largest difference in a logit, as a share of the largest logit, between onnxruntime and PyTorch."""
MAX_PIXELS = 4096 * 4096
MAX_WINDOWS = 64


class _Graph(nn.Module):
    """All of prediction: the resize rule, the normalisation, the windows and the label values."""

    def __init__(self, model: Model, size: tuple[int, int]):
        super().__init__()
        self.model = model
        self.network = model.network
        self.values = nn.Buffer(torch.tensor(model.classes.values, device=self.network.mean.device))
        self.fitted = fitted_size(size, model.preprocessing.size)
        self.shrinks_by_area = needs_antialiasing(size[0], self.fitted[0])
        if self.shrinks_by_area:
            weights = (
                _area_weights(old, new).to(self.values.device) for old, new in zip(size, self.fitted, strict=True)
            )
            self.column_weights, self.row_weights = map(nn.Buffer, weights)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        if self.shrinks_by_area:
            fitted = self.row_weights @ image @ self.column_weights.T
        else:
            fitted = resize(image, self.fitted[::-1])
        bands = self.model.logit_bands(fitted)
        logits = resize(torch.cat(list(bands), dim=2), image.shape[2:])
        return logits, self.values[logits.argmax(1)]


def _area_weights(old: int, new: int) -> Tensor:
    """How much of each new pixel each old one covers, along one axis: OpenCV's area resizing as a matrix."""
    edges, starts = torch.linspace(0, old, new + 1, dtype=torch.float64)[:, None], torch.arange(old)
    overlap = torch.minimum(edges[1:], starts + 1) - torch.maximum(edges[:-1], starts)
    return (overlap.clamp_min(0) * new / old).float()


def default_size(model: Model) -> tuple[int, int]:
    rule = model.preprocessing
    return rule.size or (rule.window or 512,) * 2


def export_onnx(model: Model, path: Path, size: tuple[int, int] | None) -> float:
    if not all(map(find_spec, ["onnx", "onnxscript", "onnxruntime"])):
        raise UserError("Export needs the onnx extra: pip install onnx onnxruntime onnxscript")
    import onnxruntime

    width, height = size or default_size(model)
    _check_size(model, width, height)
    graph = _Graph(model, (width, height)).eval()
    coarse = torch.rand(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    image = resize(255 * coarse, (height, width)).to(graph.values.device)
    program = _convert(graph, image)
    program.model.metadata_props.update(
        classes=json.dumps(dict(zip(model.classes.values, model.classes.names, strict=True))),
        colours=json.dumps(model.classes.colours),
        preprocessing=model.preprocessing.model_dump_json(),
        input="float32 1x3xHxW, RGB from 0 to 255",
    )
    with atomic_path(path) as scratch, torch.no_grad():
        scratch.write_bytes(program.model_proto.SerializeToString())
        session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
        (logits,) = session.run(["logits"], {"image": image.cpu().numpy()})
        with true_float32():
            expected = graph(image)[0].cpu().numpy()
        error = float(np.abs(logits - expected).max())
        if not error <= TOLERANCE * max(np.abs(expected).max(), 1):
            raise UserError(f"onnxruntime's logits differ from PyTorch's by {error:.2g}, so nothing was written.")
    return error


def _check_size(model: Model, width: int, height: int) -> None:
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise UserError(f"The size to export for must have 1 to {MAX_PIXELS:,} pixels, not {width}×{height}.")
    rule = model.preprocessing
    if rule.window:
        windows = np.prod([len(window_starts(side, rule.window)) for side in fitted_size((width, height), rule.size)])
        if windows > MAX_WINDOWS:
            raise UserError(
                f"{width}×{height} takes {windows} windows, and a graph may hold {MAX_WINDOWS}. Choose a smaller size."
            )


def _convert(graph: _Graph, image: Tensor) -> "torch.onnx.ONNXProgram":
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                graph,
                (image,),
                input_names=["image"],
                output_names=["logits", "mask"],
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(f"PyTorch cannot export this encoder to ONNX: {first_line(error.__cause__ or error)}") from None
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this computer
    return program
