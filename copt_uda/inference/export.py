"""Export to ONNX, checked against PyTorch before it is kept."""

import json
import logging
import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import UserError, first_line
from ..io.files import atomic_path
from ..io.images import Pixels
from ..models.layers import resize
from ..models.network import Network
from ..precision import readable_tf32_flag, true_float32
from .model_file import Model
from .preprocessing import Preprocessing, resize_image

TOLERANCE = 1e-3
"""The largest difference in a logit, as a share of the largest logit, between onnxruntime and PyTorch."""
MAX_PIXELS = 4096 * 4096
MAX_BYTES = 2_000_000_000
"""Of weights: one ONNX file holds 2 GiB."""

Size = tuple[int, int]


class Exported(NamedTuple):
    size: Size | None
    """The width and height that the file takes. None is any."""
    error: float


class _Window(nn.Module):
    def __init__(self, network: Network):
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network.predict(self.network.normalise(pixels))


def export_onnx(model: Model, path: Path, size: Size | None, tell: Callable[[str], None] = lambda _: None) -> Exported:
    """Without a `size`, height and width are free if the network allows it. If not, they are the working size."""
    if not all(map(find_spec, ["onnx", "onnxscript", "onnxruntime"])):
        raise UserError("Export needs the onnx extra: pip install onnx onnxruntime onnxscript")
    if size and (min(size) < 1 or size[0] * size[1] > MAX_PIXELS):
        raise UserError(f"The size to export for must have 1 to {MAX_PIXELS:,} pixels, not {size[0]}×{size[1]}.")
    if sum(tensor.nbytes for tensor in model.network.state_dict().values()) > MAX_BYTES:
        raise UserError(f"One ONNX file holds 2 GB of weights, and {model.architecture.encoder} has more.")
    rule = model.preprocessing.model_copy(update={"bfloat16": False})
    on_cpu = model.network if model.network.mean.is_cpu else deepcopy(model.network).cpu()
    model, working = replace(model, network=on_cpu, preprocessing=rule), _usual_size(rule)
    # HRDA counts its detail windows in Python, which an exported graph cannot follow.
    size = size or (working if model.network.detail_size else None)
    try:
        content, error = _checked(model, size, working, tell)
    except UserError as failure:
        if size:
            raise
        tell(f"{model.architecture.encoder} cannot be exported with a free height and width: {failure}")
        content, error = _checked(model, size := working, working, tell)
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)
    return Exported(size, error)


def _usual_size(rule: Preprocessing) -> Size:
    """What images are fitted to, or else the size of one that fills a window."""
    if rule.framing == "scene":
        return rule.size or (rule.window or 512,) * 2
    return (min(round((rule.window or 512) / (rule.scale or 1)), 2048),) * 2


def _checked(model: Model, size: Size | None, working: Size, tell: Callable[[str], None]) -> tuple[bytes, float]:
    import onnx

    from .onnx_graph import whole_model

    tell("Converting the network to ONNX.")
    rule, classes = model.preprocessing, model.classes
    width, height = (min(side, rule.window or side) for side in rule.working_size(size or working))
    proto = whole_model(_convert(model.network, (width, height), free=not size), rule, classes.values, size)
    metadata = {
        "classes": json.dumps(dict(zip(classes.values, classes.names, strict=True))),
        "colours": json.dumps(classes.colours),
        "preprocessing": rule.model_dump_json(),
        "input": "float32 1x3xHxW, RGB from 0 to 255",
    }
    onnx.helper.set_model_props(proto, metadata)

    tell("Checking it against PyTorch.")
    error = _compare(proto, model, [size] if size else _test_sizes(rule, working))
    return proto.SerializeToString(), error


def _compare(proto: Any, model: Model, sizes: list[Size]) -> float:
    """The largest error in a logit. Resizing is checked apart, as a value near a half may be rounded either way."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    images, largest = [_test_image(size) for size in sizes], 0.0
    feeds = ({"image": image.transpose(2, 0, 1)[None].astype(np.float32)} for image in images)
    proto.graph.output.add(name="fitted")
    try:
        session = onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])
        results = [session.run(["fitted", "logits"], feed) for feed in feeds]
    except Exception as error:  # onnxruntime's errors share no base class
        raise UserError(f"onnxruntime cannot run this encoder: {first_line(error)}") from None
    proto.graph.output.pop()
    for image, size, (fitted, logits) in zip(images, sizes, results, strict=True):
        own = resize_image(image, model.preprocessing.working_size(size)).transpose(2, 0, 1)[None]
        if own.shape != fitted.shape or np.abs(own - fitted).max() > 2:  # one for each axis
            raise UserError("onnxruntime resizes images differently from PyTorch. Upgrade onnxruntime.")
        with torch.no_grad(), true_float32():
            expected = resize(torch.cat(list(model.logit_bands(torch.from_numpy(fitted))), dim=2), size[::-1]).numpy()
        gap = float(np.abs(logits - expected).max())
        if not gap <= TOLERANCE * max(np.abs(expected).max(), 1):
            raise UserError(f"onnxruntime's logits differ from PyTorch's by {gap:.2g}, which is too much.")
        largest = max(largest, gap)
    return largest


def _test_sizes(rule: Preprocessing, working: Size) -> list[Size]:
    """One with two rows of windows, a large one that is thinner than a window, and a tiny upright one."""
    long, short = max(working), min(working)
    if not rule.fits_images:
        long, short = 2 * long + 3, 2 * short
    window = (rule.window or short) if rule.framing == "scene" else short // 2
    return [(long, min(short, window * 5 // 4)), (long * 9 // 4, 83), (3, 41)]


def _test_image(size: Size) -> Pixels:
    return resize_image(np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8), size)


def _convert(network: Network, size: Size, free: bool) -> Any:
    from .onnx_graph import OPSET

    for name in ("torch.onnx", "torch.export", "torch.fx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # Unequal sides, or the exporter may take them for one.
    example = torch.zeros(1, 3, *((160, 224) if free else size[::-1]))
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad(), readable_tf32_flag():
            program = torch.onnx.export(
                _Window(network).eval(),
                (example,),
                dynamic_shapes=[dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC)] if free else None,
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(f"PyTorch cannot export this encoder to ONNX: {first_line(error.__cause__ or error)}") from None
    assert program is not None
    return program.model
