"""The request: every setting, as the user asks for it. The defaults are the paper's, and None is left to a rule."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator

from copt_uda.data_file import Framing, Texts
from copt_uda.errors import UserError
from copt_uda.inference.preprocessing import Size, parse_size
from copt_uda.schema import Schema, plain_key

Settings = dict[str, Any]
"""Values by dotted key."""

METHODS = ("source-only", "dacs", "mic", "copt")
MASKING_METHODS = ("mic", "copt")


def _word(typed: Any) -> Any:
    return re.sub(r"[\s_]+", "-", typed.strip().lower()) if isinstance(typed, str) else typed


def _size(typed: Any) -> Any:
    return (parse_size(typed) if isinstance(typed, str) else None) or _word(typed)


Word = BeforeValidator(_word)
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Count = Annotated[int, Field(ge=0)]
Interval = Annotated[int, Field(ge=1)]
WorkingSize = Annotated[Size | Literal["native"], BeforeValidator(_size)]
Precision = Annotated[Literal["float32", "bfloat16", "float16"], Word]
PredictionPrecision = Annotated[Literal["float32", "bfloat16"], Word]


class ModelConfig(Schema):
    encoder: str = "mit-b5"
    weights: str = "pretrained"
    hrda: bool = False
    detail_path: bool | None = False
    head_width: int = Field(256, ge=1, le=4096)
    input_scale: float = Field(1.0, gt=0, le=8)
    dropout: Rate = 0.1
    drop_path: Rate | None = None
    freeze_blocks: Count | None = 0
    freeze_statistics: bool | None = False


class DataConfig(Schema):
    root: str = "data"
    file: str | None = None
    source: str | None = None
    target: str | None = None
    val: str | None = None
    domains: Texts = []
    crop: int = Field(1024, ge=32, le=8192)
    framing: Annotated[Framing | None, Word] = None
    size: WorkingSize | None = None
    source_size: WorkingSize | None = None
    scale: float | None = Field(None, gt=0)
    sliding: bool = True
    overlap: float | None = Field(None, ge=0, le=0.5)
    flip: bool | None = None
    crops: Annotated[Literal["paper", "aimed"], Word] = "paper"
    centred_labels: bool = False
    scale_jitter: float = Field(1.0, ge=1, le=4)
    labelled_share: Share = 0.5
    max_class_share: Share | None = 0.75
    margins: tuple[Count, Count, Count, Count] = (0, 0, 0, 0)
    crop_margins: tuple[Count, Count] = (0, 0)
    source_range: tuple[float, float] | None = None
    target_range: tuple[float, float] | None = None


class RareClassConfig(Schema):
    enabled: bool = True
    share: Share = 1.0
    weighting: Annotated[Literal["softmax", "root"], Word] = "softmax"
    temperature: float = Field(0.01, gt=0)
    min_pixels: Count | None = None
    crop_pixels: Count | None = None


class OptimizerConfig(Schema):
    lr: Weight = 6e-5
    head_lr: Weight = 6e-4
    layer_decay: float = Field(1.0, gt=0, le=1)
    weight_decay: Weight = 0.01
    warmup: Count | None = None
    warmup_start: Share = 1e-6
    restart: Weight = 0.5


class FeatureDistanceConfig(Schema):
    weight: Weight = 0.005
    classes: Texts | None = None
    min_share: float = Field(0.75, gt=0.5, le=1)


class LossConfig(Schema):
    over_labelled: bool = False


class DiceConfig(Schema):
    weight: Weight = 0.0


class TeacherConfig(Schema):
    start: Rate = 0.0
    decay: Share | None = 0.999
    threshold: Share = 0.968
    mirror: bool = False
    text: bool = False


class MixConfig(Schema):
    weight: Weight | None = 1.0


class MaskingConfig(Schema):
    weight: Weight = 1.0
    mode: Annotated[Literal["target", "source+target"], Word] = "target"
    ratio: Share = 0.7
    block: Interval | None = None
    zoom: float = Field(1.0, ge=0.25, le=4)
    mirror: bool = False


class ColourConfig(Schema):
    kind: Annotated[Literal["paper", "camera"], Word] = "paper"
    jitter: float = Field(0.2, ge=0, le=0.5)
    jitter_probability: Share = 0.8
    hue_probability: Share = 1.0
    blur_probability: Share = 0.5
    source: bool = False


class CoPTConfig(Schema):
    weight: Weight = 1.0
    decay: Rate = 0.5
    centred: bool = False
    shuffle_text: bool = False


class RuntimeConfig(Schema):
    device: Annotated[str, Word] = "auto"
    precision: Precision | None = None
    prediction_precision: PredictionPrecision | None = "float32"
    workers: int | None = Field(None, ge=0, le=256)
    activation_checkpointing: bool | None = None
    compile: bool = False
    cuda_graph: bool = False


class Config(Schema):
    preset: Annotated[str | None, Word] = None
    method: Annotated[Literal["source-only", "dacs", "mic", "copt"], Word] = "copt"
    steps: int = Field(40_000, ge=1, le=10**8)
    seed: int = Field(0, ge=0, lt=2**63)
    batch_size: int = Field(2, ge=1, le=1024)
    embeddings: str | None = None
    init: str | None = None
    log_every: Interval = 50
    checkpoint_every: Interval = 1000
    validate_every: Interval | None = None
    check_images: int = Field(0, ge=0, le=1000)
    report: bool = True

    model: ModelConfig = ModelConfig()
    data: DataConfig = DataConfig()
    rare_classes: RareClassConfig = RareClassConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    feature_distance: FeatureDistanceConfig = FeatureDistanceConfig()
    loss: LossConfig = LossConfig()
    dice: DiceConfig = DiceConfig()
    teacher: TeacherConfig = TeacherConfig()
    mix: MixConfig = MixConfig()
    masking: MaskingConfig = MaskingConfig()
    colour: ColourConfig = ColourConfig()
    copt: CoPTConfig = CoPTConfig()
    runtime: RuntimeConfig = RuntimeConfig()

    @field_validator("steps", mode="before")
    @classmethod
    def _unambiguous(cls, typed: Any) -> Any:
        if isinstance(typed, str) and re.fullmatch(r"\d+\.000", typed.strip()):
            raise ValueError("write it without a thousands separator")
        return typed

    @property
    def uses_mix(self) -> bool:
        wanted = self.method == "dacs" if self.mix.weight is None else self.mix.weight > 0
        return self.method != "source-only" and wanted

    @property
    def uses_masking(self) -> bool:
        return self.method in MASKING_METHODS and self.masking.weight > 0

    @property
    def uses_teacher(self) -> bool:
        return self.uses_mix or self.uses_masking

    @property
    def uses_copt(self) -> bool:
        return self.method == "copt" and self.copt.weight > 0

    @property
    def uses_text_teacher(self) -> bool:
        return self.method == "copt" and self.teacher.text and self.uses_teacher

    @property
    def uses_embeddings(self) -> bool:
        return self.uses_copt or self.uses_text_teacher

    def flat(self) -> Settings:
        return flatten(self.model_dump(mode="json", warnings=False))

    @classmethod
    def of(cls, settings: Settings, origin: str = "The settings cannot be used") -> Self:
        nested: dict[str, Any] = {}
        for key, value in settings.items():
            section, _, inner = key.partition(".")
            if section in _SECTIONS:
                nested.setdefault(section, {})[inner] = value
            else:
                nested[key] = value
        return cls.parse(nested, origin)


_SECTIONS = {key.partition(".")[0] for key in Config.dotted_keys() if "." in key}


def flatten(values: dict[str, Any], origin: str = "The command") -> Settings:
    flat: Settings = {}
    for typed, value in values.items():
        key = plain_key(typed)
        entries = {key: value}
        if key in _SECTIONS:
            if not isinstance(value, dict | None):
                raise UserError(f"{key} is a group of settings, not a value. Name one of them, as {key}.KEY.")
            entries = {f"{key}.{plain_key(inner)}": item for inner, item in (value or {}).items()}
        if twice := flat.keys() & entries:
            raise UserError(f"{origin} sets {min(twice)} twice. Keep one.")
        flat |= entries
    return flat
