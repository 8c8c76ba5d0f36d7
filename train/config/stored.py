"""A run's request and plan as it stores them, and whether another request is for the same run."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from copt_uda.io.files import check_format_version

from .plan import Plan
from .schema import Config, Settings, flatten

FORMAT_VERSION = 4
"""Of `config.yaml`. A file that a user writes need not give it."""

ARCHITECTURE = ("model.encoder", "model.hrda", "model.detail_path", "model.head_width", "model.input_scale")
"""With `init`, these are the model's, whatever is asked."""

# These leave the model as it is, or say where inputs lie whose contents are compared instead.
_INCIDENTAL = {
    *("preset", "log_every", "checkpoint_every", "validate_every", "check_images", "report", "embeddings"),
    *("data.root", "data.file", "data.domains"),
    *("runtime.device", "runtime.workers", "runtime.activation_checkpointing"),
}

# These change only the rounding. They follow the machine that a run resumes on, as rented cards change.
_OF_THE_MACHINE = {"runtime.precision", "runtime.cuda_graph", "runtime.compile"}


def canonical(request: Config) -> Settings:
    """The request's settings, with one spelling for each encoder and path."""
    from copt_uda.models.encoders import encoder_name  # which imports PyTorch

    values = request.flat() | {"model.encoder": encoder_name(request.model.encoder)}
    for key in ("embeddings", "init", "data.root", "data.file"):
        values[key] = values[key] and str(Path(values[key]).resolve())
    weights = Path(request.model.weights).expanduser()
    if request.model.weights not in ("pretrained", "random") and weights.exists():
        values["model.weights"] = os.path.abspath(weights)  # noqa: PTH100 (a link may give the file its suffix)
    return values


def shaping(settings: Settings) -> Settings:
    """Those that shape the trained model."""
    return {key: value for key, value in settings.items() if key not in _INCIDENTAL}


def _lasting(settings: Settings) -> Settings:
    """Those that may not change on resuming."""
    return {key: value for key, value in shaping(settings).items() if key not in _OF_THE_MACHINE}


def read_settings(content: dict[str, Any], origin: Path) -> tuple[Settings, Settings | None]:
    """A config's values and, if a run wrote it, those of them that the request left to the rules."""
    values = flatten(content, str(origin))
    version = str(values.pop("format_version", FORMAT_VERSION))
    check_format_version(int(version) if version.isdecimal() else None, FORMAT_VERSION, origin, "config")
    derived = values.pop("derived", None)
    if isinstance(derived, list):
        derived = _from_format_2(values, derived)
    if int(version) < 4:
        _from_format_3(values, derived or {})
    if not isinstance(derived, dict):
        return values, None
    # A value that has been edited since is the user's own.
    return values, {key: value for key, value in derived.items() if values.get(key) == value}


def _from_format_2(values: Settings, derived_keys: list[str]) -> Settings:
    """It gave the derived keys without their values, and no number of workers. Its runs used no target labels."""
    if values.get("runtime.workers") is None:
        values["runtime.workers"], derived_keys = 1, [*derived_keys, "runtime.workers"]
    values.setdefault("data.labelled_share", 0)
    return {key: value for key, value in values.items() if key in derived_keys}


def _from_format_3(values: Settings, derived: Settings) -> None:
    """State what aimed crops, a zoom and a masked pass that was off implied there, and the size of `init` runs."""
    values.setdefault("data.framing", "scene")
    if values.get("data.crops") == "aimed":
        values |= {"data.centred_labels": True, "data.max_class_share": None, "rare_classes.weighting": "root"}
        values |= {"rare_classes.crop_pixels": 0, "rare_classes.min_pixels": values.get("rare_classes.min_pixels") or 0}
    if str(values.get("masking.zoom", 1)) not in ("1", "1.0"):
        values["masking.mirror"] = True
    if str(derived.get("mix.weight")) == "1.0" and values.get("method") != "dacs":
        del derived["mix.weight"]
    if values.get("init"):
        derived.pop("data.size", None)


@dataclass(frozen=True)
class RunSettings:
    request: Config
    plan: Plan

    def dump(self) -> dict[str, Any]:
        asked = self.request.flat()
        derived = {key: value for key, value in self.plan.flat().items() if asked[key] is None and value is not None}
        return {"format_version": FORMAT_VERSION, **self.plan.model_dump(mode="json"), "derived": derived}

    @classmethod
    def load(cls, content: dict[str, Any], origin: Path) -> Self:
        values, derived = read_settings(content, origin)
        problem = f"The settings in {origin} cannot be used"
        return cls(Config.of(values | dict.fromkeys(derived or ()), problem), Plan.of(values, problem))

    def differences(self, request: Config) -> list[str]:
        """What makes `request` another run. A setting may be asked for as it was, or as it was worked out."""
        asked, planned = self.request.flat(), self.plan.flat()
        if request.data.framing is None:  # the runs of earlier versions state theirs, which nobody had to ask for
            asked["data.framing"] = None
        return [
            f"{key}: was {planned[key]}, now {'left to its rule' if value is None else value}"
            for key, value in _lasting(canonical(request)).items()
            if value not in (asked[key], planned[key]) and not (request.init and key in ARCHITECTURE)
        ]

    def has_other_inputs(self, request: Config) -> bool:
        """Whether `request` names other files, while the run's own are still where they were."""
        planned, asked = self.plan.flat(), canonical(request)
        keys = ["data.file" if self.plan.data.file else "data.root", *["embeddings"] * self.plan.uses_embeddings]
        return any(planned[key] != asked[key] and Path(planned[key]).exists() for key in keys)

    def continued(self, now: "RunSettings") -> "RunSettings":
        """The run goes on as it began, but for what may change on resuming."""
        return RunSettings(
            Config.of(now.request.flat() | _lasting(self.request.flat())),
            Plan.of(now.plan.flat() | _lasting(self.plan.flat())),
        )
