"""The plan: a request with nothing left open. All that follows planning reads this, and nothing changes it."""

from typing import TYPE_CHECKING

from copt_uda.data_file import Framing
from copt_uda.errors import UserError
from copt_uda.inference.preprocessing import Preprocessing, Size

from . import schema

if TYPE_CHECKING:
    from copt_uda.models.architecture import Architecture


class ModelPlan(schema.ModelConfig, frozen=True):
    detail_path: bool = False
    drop_path: float
    freeze_blocks: int
    freeze_statistics: bool


class DataPlan(schema.DataConfig, frozen=True):
    framing: Framing = "scene"
    size: schema.WorkingSize
    source_size: schema.WorkingSize
    flip: bool = True


class RareClassPlan(schema.RareClassConfig, frozen=True):
    crop_pixels: int


class OptimizerPlan(schema.OptimizerConfig, frozen=True):
    warmup: int


class FeatureDistancePlan(schema.FeatureDistanceConfig, frozen=True):
    classes: list[str]


class TeacherPlan(schema.TeacherConfig, frozen=True):
    decay: float


class MixPlan(schema.MixConfig, frozen=True):
    weight: float = 1.0


class MaskingPlan(schema.MaskingConfig, frozen=True):
    block: int


class RuntimePlan(schema.RuntimeConfig, frozen=True):
    precision: schema.Precision
    prediction_precision: schema.PredictionPrecision = "float32"
    workers: int
    activation_checkpointing: bool = False


class Plan(schema.Config, frozen=True):
    validate_every: int
    model: ModelPlan
    data: DataPlan
    rare_classes: RareClassPlan
    optimizer: OptimizerPlan
    feature_distance: FeatureDistancePlan
    teacher: TeacherPlan
    mix: MixPlan
    masking: MaskingPlan
    runtime: RuntimePlan

    @property
    def uses_feature_distance(self) -> bool:
        return self.feature_distance.weight > 0 and bool(self.feature_distance.classes)

    @property
    def opening_steps(self) -> int:
        """How many steps train on labelled images alone, before self-training starts."""
        return int(self.teacher.start * self.steps) if self.uses_teacher else 0

    def adapts_at(self, step: int) -> bool:
        return self.uses_teacher and step >= self.opening_steps

    @property
    def preprocessing(self) -> Preprocessing:
        size = limit_of(self.data.size)
        window = self.data.crop if self.data.sliding or size is None or self.data.framing == "tiles" else None
        return Preprocessing(
            size=size,
            framing=self.data.framing,
            scale=self.data.scale,
            window=window,
            overlap=self.data.overlap,
            range=self.data.target_range,
            bfloat16=self.runtime.prediction_precision == "bfloat16",
        )


def limit_of(size: Size | str | None) -> Size | None:
    return size if isinstance(size, tuple) else None


def architecture_of(config: schema.Config) -> "Architecture":
    from copt_uda.models.architecture import Architecture  # reading settings should not wait for PyTorch

    model = config.model
    return Architecture(
        encoder=model.encoder,
        head_width=model.head_width,
        detail_size=detail_size(config.data.crop) if model.hrda else None,
        input_scale=model.input_scale,
        detail_path=bool(model.detail_path),
    )


def detail_size(crop: int) -> int:
    if crop % 64:
        raise UserError(f"HRDA needs a crop that 64 divides. Set data.crop={max(round(crop / 64), 1) * 64}.")
    return crop // 2


def encoded_pixels(config: schema.Config) -> int:
    """In one call of the encoder on a training batch. HRDA's views have half the crop's side."""
    return config.batch_size * config.data.crop**2 // (4 if config.model.hrda else 1)
