"""Export to ONNX, checked against PyTorch before it is kept."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .errors import UserError, first_line
from .files import atomic_path
from .models.layers import resize
from .models.windows import window_starts
from .preprocessing import fitted_size, needs_antialiasing

if TYPE_CHECKING:
    from .segmenter import Segmenter

TOLERANCE = 1e-3
"""The largest difference in a logit, as a share of the largest logit, between onnxruntime and PyTorch."""
MAX_PIXELS = 4096 * 4096
MAX_WINDOWS = 64


class _Graph(nn.Module):
    """All of prediction: the resize rule, the normalisation, the windows and the label values."""

    def __init__(self, segmenter: "Segmenter"):
        super().__init__()
        self.segmenter = segmenter
        self.network = segmenter.model.network
        self.values = nn.Buffer(torch.tensor(segmenter.model.classes.values, device=self.network.mean.device))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        height, width = image.shape[2:]
        columns, rows = fitted_size((width, height), self.segmenter.model.preprocessing.size)
        if needs_antialiasing(width, columns):
            image = F.avg_pool2d(image, width // columns)
        bands = self.segmenter.logit_bands(resize(image, (rows, columns)))
        logits = resize(torch.cat(list(bands), dim=2), (height, width))
        return logits, self.values[logits.argmax(1)]


def default_size(segmenter: "Segmenter") -> tuple[int, int]:
    rule = segmenter.model.preprocessing
    return rule.size or (rule.window or 512,) * 2


def export_onnx(segmenter: "Segmenter", path: Path, size: tuple[int, int] | None) -> float:
    if not all(map(find_spec, ["onnx", "onnxscript", "onnxruntime"])):
        raise UserError("Export needs the onnx extra: pip install onnx onnxruntime onnxscript")
    import onnxruntime

    width, height = size or default_size(segmenter)
    _check_size(segmenter, width, height)
    graph = _Graph(segmenter).eval()
    coarse = torch.rand(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    image = resize(255 * coarse, (height, width)).to(graph.values.device)
    program = _convert(graph, image)
    program.model.metadata_props.update(
        classes=json.dumps(segmenter.classes),
        colours=json.dumps(segmenter.model.classes.colours),
        preprocessing=segmenter.model.preprocessing.model_dump_json(),
        input="float32 1x3xHxW, RGB from 0 to 255",
    )
    with atomic_path(path) as scratch, torch.no_grad():
        scratch.write_bytes(program.model_proto.SerializeToString())
        session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
        (logits,) = session.run(["logits"], {"image": image.cpu().numpy()})
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            expected = graph(image)[0].cpu().numpy()
        error = float(np.abs(logits - expected).max())
        if not error <= TOLERANCE * max(np.abs(expected).max(), 1):
            raise UserError(f"onnxruntime's logits differ from PyTorch's by {error:.2g}, so nothing was written.")
    return error


def _check_size(segmenter: "Segmenter", width: int, height: int) -> None:
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise UserError(f"The size to export for must have 1 to {MAX_PIXELS:,} pixels, not {width}×{height}.")
    rule = segmenter.model.preprocessing
    if rule.window:
        windows = np.prod([len(window_starts(side, rule.window)) for side in fitted_size((width, height), rule.size)])
        if windows > MAX_WINDOWS:
            raise UserError(
                f"{width}×{height} takes {windows} windows, and a graph may hold {MAX_WINDOWS}. Choose a smaller size."
            )


def _convert(graph: _Graph, image: Tensor) -> "torch.onnx.ONNXProgram":
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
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
