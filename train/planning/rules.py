"""The settings that follow from other settings, from the data or from the device."""

import os
from pathlib import Path

import numpy as np
import torch

from copt_uda.classes import ClassSet
from copt_uda.cli import notice
from copt_uda.errors import UserError, listing
from copt_uda.inference.model_file import Model
from copt_uda.inference.preprocessing import Preprocessing
from copt_uda.models import mit
from copt_uda.models.architecture import Architecture, encoder_name
from copt_uda.models.network import Network
from copt_uda.models.pretrained import PRETRAINED, RANDOM

from ..config.schema import Config, DataConfig
from ..data.dataset import Data
from ..data.survey import Survey

WARMUP_SHARE = 0.0375
BLOCKS_PER_SIDE = 16
RARE_CROP_SHARE = 6000 / 1024**2
"""These three give the paper's values at its sizes."""
TEACHER_SPANS = 10
"""The teacher averages over one in this many of a run's steps."""
FEW_PIXELS = 512**2
"""A batch with fewer gives batch norm under 256 cells at stride 32."""


def architecture_of(config: Config) -> Architecture:
    model, crop = config.model, config.data.crop
    if model.hrda and crop % 64:
        raise UserError(f"HRDA needs a crop that 64 divides. Set data.crop={max(round(crop / 64), 1) * 64}.")
    return Architecture(
        encoder=model.encoder,
        head_width=model.head_width,
        detail_size=crop // 2 if model.hrda else None,
        input_scale=model.input_scale,
    )


def limit_of(size: tuple[int, int] | str | None) -> tuple[int, int] | None:
    return size if isinstance(size, tuple) else None


def preprocessing_of(data: DataConfig) -> Preprocessing:
    size = limit_of(data.size)
    window = data.crop if data.sliding or size is None else None
    return Preprocessing(size=size, window=window, range=data.target_range)


def model_of(config: Config, network: Network, classes: ClassSet) -> Model:
    return Model(network, architecture_of(config), classes, preprocessing_of(config.data))


def resolve(requested: Config, data: Data, device: torch.device, earlier: Config | None) -> Config:
    """`requested` with its open settings filled in and its paths made absolute.

    What was measured on the data comes from `earlier`, a run being resumed, as a repaired file may shift it.
    """
    config = requested.model_copy(deep=True)
    if earlier:
        _keep_worked_out(config, earlier)
    apply_rules(config, device)
    _fill(config.feature_distance, "classes", list(data.distance_classes))
    _resolve_data(config.data, data, earlier.data if earlier else None)
    _make_absolute(config)
    asked = requested.flat()
    filled = [key for key, value in config.flat().items() if asked[key] is None and value is not None]
    config.derived = sorted({*config.derived, *filled})
    _check(config, data, device)
    return config


def apply_rules(config: Config, device: torch.device) -> None:
    """Fill in the open settings that need no look at the data."""
    crop = config.data.crop
    config.model.encoder = encoder_name(config.model.encoder)
    _fill(config.model, "drop_path", 0.1 if config.model.encoder in mit.VARIANTS else 0.0)
    _fill(config, "validate_every", max(config.steps // 10, min(config.steps, 100)))
    _fill(config.optimizer, "warmup", round(WARMUP_SHARE * config.steps))
    _fill(config.teacher, "decay", round(min(max(1 - TEACHER_SPANS / config.steps, 0.9), 0.999), 4))
    if config.model.freeze_statistics is None:
        config.model.freeze_statistics = _batch_too_small_for_norm(config)
    _fill(config.masking, "block", crop // BLOCKS_PER_SIDE)
    _fill(config.rare_classes, "crop_pixels", round(RARE_CROP_SHARE * crop**2))
    has_bfloat16 = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    _fill(config.runtime, "precision", "bfloat16" if has_bfloat16 else "float32")


def loader_workers(config: Config, device: torch.device) -> int:
    if config.runtime.workers is not None:
        return config.runtime.workers
    cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return 1 if device.type == "cpu" else min(max(cores - 1, 1), 8)


def _fill(section: object, key: str, value: object) -> None:
    if getattr(section, key) is None:
        setattr(section, key, value)


def _keep_worked_out(config: Config, earlier: Config) -> None:
    """A run that began with format 1 settings had these two from its preset, and keeps them to its end."""
    format_1 = "freeze_statistics" not in earlier.model.model_fields_set
    for section, key in (("model", "freeze_statistics"), ("teacher", "decay")):
        if format_1 or f"{section}.{key}" in earlier.derived:
            _fill(getattr(config, section), key, getattr(getattr(earlier, section), key))


def _batch_too_small_for_norm(config: Config) -> bool:
    """Whether the encoder has batch norm, and pretrained statistics that are better than a batch's."""
    if config.model.weights == RANDOM or config.encoded_pixels >= FEW_PIXELS:
        return False
    with torch.device("meta"):
        return architecture_of(config).build_encoder().mixes_samples()


def _resolve_data(config: DataConfig, data: Data, earlier: DataConfig | None) -> None:
    domain = data.target or data.val or data.source
    if config.size is None:
        config.size = earlier.size if earlier else _working_size(domain, config.crop)
    _fill(config, "source_size", config.size)
    ranges = (survey.deep_range() for survey in (data.target, data.val, data.source) if survey)
    _fill(config, "source_range", data.range or (earlier.source_range if earlier else data.source.deep_range()))
    _fill(
        config,
        "target_range",
        data.range or (earlier.target_range if earlier else next(filter(None, ranges), None)),
    )


def _working_size(survey: Survey, crop: int) -> tuple[int, int]:
    """The typical image's size, scaled if need be until its short side is one to two crops."""
    short, long = np.median(np.sort(survey.sizes, axis=1), axis=0)
    factor = min(max(short, crop), 2 * crop) / short
    sides = min(round(long * factor), 16384), round(short * factor)
    size = sides if np.median(survey.sizes[:, 0] - survey.sizes[:, 1]) >= 0 else sides[::-1]
    if factor != 1:
        notice(
            f"Images are resized to fit {size[0]}×{size[1]}, {factor:.2g} times their typical size. "
            "--set data.size=native keeps them as they are."
        )
    return size


def _make_absolute(config: Config) -> None:
    for section, key in (
        (config, "embeddings"),
        (config, "init"),
        (config.data, "root"),
        (config.data, "file"),
    ):
        if path := getattr(section, key):
            setattr(section, key, str(Path(path).resolve()))
    weights = Path(config.model.weights).expanduser()
    if config.model.weights not in (PRETRAINED, RANDOM) and weights.exists():
        config.model.weights = os.path.abspath(weights)  # noqa: PTH100 (a link may give the file its suffix)


def _check(config: Config, data: Data, device: torch.device) -> None:
    names = config.feature_distance.classes or []
    if unknown := [name for name, row in zip(names, data.classes.rows(names), strict=True) if row is None]:
        raise UserError(f"feature_distance.classes names {listing(unknown)}, which the data's classes do not.")
    if config.uses_masking and config.masking.mode == "source+target" and config.batch_size % 2:
        raise UserError("masking.mode=source+target takes half a batch from each, so batch_size must be even.")
    if config.runtime.cuda_graph and (device.type != "cuda" or "WORLD_SIZE" in os.environ):
        raise UserError("runtime.cuda_graph needs one GPU, without torchrun. Set runtime.cuda_graph=false.")
    if config.runtime.cuda_graph and config.runtime.activation_checkpointing:
        raise UserError("runtime.cuda_graph and runtime.activation_checkpointing cannot be combined. Keep one.")
    for key in ("source_range", "target_range"):
        if (ends := getattr(config.data, key)) and ends[0] >= ends[1]:
            raise UserError(f"data.{key} is [black, white], with black the lower.")
