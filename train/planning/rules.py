"""From the request, the survey of the data and the device to the plan."""

from dataclasses import dataclass, field

import torch

from copt_uda.data_file import Framing
from copt_uda.errors import UserError
from copt_uda.inference.model_file import Model
from copt_uda.models.architecture import Architecture
from copt_uda.models.encoders import encoder_spec, outline
from copt_uda.models.pretrained import RANDOM

from ..config.plan import Plan, encoded_pixels
from ..config.schema import Config, Settings
from ..config.stored import canonical
from ..data.dataset import Data
from ..data.framing import Typical
from .device import fitted, runtime_rules

WARMUP_SHARE = 0.0375
BLOCKS_PER_SIDE = 16
RARE_CROP_SHARE = 6000 / 1024**2
"""These three give the paper's values at its sizes."""
TEACHER_SPANS = 10
"""The teacher averages over one in this many of a run's steps."""
FEW_PIXELS = 512**2
"""A batch with fewer gives batch norm under 256 positions at stride 32."""
TRAINED_BLOCKS = 4


@dataclass(frozen=True)
class Facts:
    """What the rules need to know about the data."""

    typical: Typical = field(default_factory=Typical)
    framing: Framing = "scene"
    stated: Settings = field(default_factory=dict)
    """The settings that the data gives outright."""
    classes: int = 19

    @classmethod
    def of(cls, data: Data, framing: Framing = "scene") -> "Facts":
        stated = {
            "feature_distance.classes": data.distance_classes,
            "data.flip": data.flip,
            "data.source_range": data.ranges["source"],
            "data.target_range": data.ranges["target"],
        }
        return cls(data.typical, framing, stated, len(data.classes))


def resolve(request: Config, facts: Facts, device: torch.device, init: Model | None = None) -> Plan:
    """A run that starts from a model, `init`, has that model's architecture and, by default, its size or scale."""
    asked = Config.of(canonical(request) | (settings_of(init.architecture) if init else {}))
    steps, crop = asked.steps, asked.data.crop
    scaling = facts.typical.settings(asked.data, facts.framing, init.preprocessing if init else None)
    encoder = outline(asked.model.encoder)
    small_batch = asked.model.weights != RANDOM and encoded_pixels(asked) < FEW_PIXELS
    rules: Settings = {
        "validate_every": max(steps // 10, min(steps, 100)),
        "model.detail_path": not asked.model.hrda,
        "model.drop_path": encoder_spec(asked.model.encoder).drop_path,
        "model.freeze_blocks": max(len(encoder.units()) - TRAINED_BLOCKS, 0) if len(encoder.widths) == 1 else 0,
        "model.freeze_statistics": small_batch and encoder.mixes_samples(),
        "data.flip": True,
        **{f"data.{key}": value for key, value in scaling.items()},
        "rare_classes.crop_pixels": round(RARE_CROP_SHARE * crop**2),
        "optimizer.warmup": round(WARMUP_SHARE * steps),
        "feature_distance.classes": [],
        "teacher.decay": round(min(max(1 - TEACHER_SPANS / steps, 0.9), 0.999), 4),
        "mix.weight": float(asked.uses_mix),
        "masking.block": crop // BLOCKS_PER_SIDE,
        **runtime_rules(asked, device),
    } | facts.stated
    plan = Plan.of({key: rules.get(key) if value is None else value for key, value in asked.flat().items()})
    _check(plan)
    return fitted(plan, asked, facts.classes, device)


def settings_of(architecture: Architecture) -> Settings:
    values = {f"model.{key}": value for key, value in architecture.model_dump(exclude={"detail_size"}).items()}
    return values | {"model.hrda": architecture.detail_size is not None}


def _check(plan: Plan) -> None:
    if plan.uses_masking and plan.masking.mode == "source+target" and plan.batch_size % 2:
        raise UserError("masking.mode=source+target takes half a batch from each, so batch_size must be even.")
    for key in ("source_range", "target_range"):
        if (ends := getattr(plan.data, key)) and ends[0] >= ends[1]:
            raise UserError(f"data.{key} is [black, white], with black the lower.")
