"""From a preset, a config file, data and overrides to one request."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from copt_uda.data_file import YAML_SUFFIXES
from copt_uda.errors import UserError, nearest
from copt_uda.io.yaml_file import parse_yaml, read_yaml_mapping
from copt_uda.schema import plain_key

from ..config.schema import Config, Settings, flatten
from ..config.stored import read_settings
from ..data.listing.data_sets import DataSet, data_set
from .continuing import CORRECTION, Continuing

PAPER_CROP = 1024
_PRESETS = files("copt_uda.train.planning.presets")
_NAMED_DATA = ("data.root", "data.source", "data.target", "data.val")
_TIED = {
    "data.source": (
        *("data.domains", "data.source_size", "data.source_range"),
        *("feature_distance.classes", "rare_classes.min_pixels"),
    ),
    "data.target": (
        *("data.domains", "data.framing", "data.size", "data.scale"),
        *("data.target_range", "data.margins", "data.crop_margins"),
    ),
}
"""The settings that hold only for the data set in each role."""


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in _PRESETS.iterdir() if file.name.endswith(".yaml"))


def make_config(
    preset: str | None = None,
    *,
    file: str | Path | None = None,
    data: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    **top_level: Any,
) -> Config:
    """The defaults, overridden in turn by a preset, a config file, the data, keywords and dotted `settings`."""
    return choose_config(preset, file, data, {**top_level, **(settings or {})})[0]


def choose_config(
    preset: str | None,
    file: str | Path | None,
    data: str | Path | None,
    overrides: Mapping[str, Any],
    *,
    resumed: Path | None = None,
) -> tuple[Config, str]:
    """The request, and why its preset was chosen. A `resumed` run's own config stands in for its preset."""
    typed = _data_setting(data) | flatten({k: str(v) if isinstance(v, Path) else v for k, v in overrides.items()})
    if preset is not None:
        typed["preset"] = preset
    from_file, by_a_run = _read_file(Path(file)) if file else ({}, False)
    began = _read_file(resumed)[0] if resumed else {}
    origin = f"The settings (with {file}) cannot be used" if file else "The settings cannot be used"
    Config.of(from_file | typed, origin)  # a typing error need not wait for PyTorch, which may choose the preset
    given = began | from_file | typed
    continuing = None if began or by_a_run else Continuing.of(given)
    name, reason = _choose_preset(given, named=bool(file or data), corrects=bool(continuing and continuing.corrects))
    of_preset = _read_preset(name) | (continuing.settings(name) if continuing else {})
    if resumed and name == began.get("preset"):
        values = given
    elif by_a_run:
        values = _over(from_file, typed)
    else:
        values = _over(of_preset, _still_holding(from_file, typed) | typed)
    if values.get("data.file") and (ignored := sorted(typed.keys() & _NAMED_DATA)):
        raise UserError(
            f"The data is that of {values['data.file']}, so {ignored[0]} (or --data FOLDER) would have no effect. "
            "Edit that file, pass another as --data, or name a --preset."
        )
    for key in ("embeddings", "init", "data.file", "data.root"):
        if isinstance(values.get(key), str):
            values[key] = str(Path(values[key]).expanduser())
    return Config.of(values | {"preset": name}, origin), reason


def _over(values: Settings, layer: Settings) -> Settings:
    """`layer` over `values`. A data set that it brings in has settings of its own."""
    own: Settings = {}
    for role in _replaced_roles(values, layer):
        settings = _settings_of(data_set(str(layer[role]).strip()), values | layer)
        own |= {key: value for key, value in settings.items() if key in _TIED[role]}
    return own | _still_holding(values, layer) | layer


def _replaced_roles(values: Settings, layer: Settings) -> list[str]:
    def record(part: Settings, role: str) -> DataSet | None:
        return data_set(str(part[role]).strip()) if part.get(role) else None

    named = [role for role in _TIED if layer.get(role) and not (values | layer).get("data.file")]
    return [role for role in named if record(layer, role) is not record(values, role)]


def _still_holding(values: Settings, layer: Settings) -> Settings:
    """`values`, less those that held only for data that `layer` replaces. A data file that is gone has moved."""
    stale = {key for role in _replaced_roles(values, layer) if values.get(role) for key in _TIED[role]}
    old, new = (Path(str(part["data.file"])).resolve() if part.get("data.file") else None for part in (values, layer))
    if new and new != old and (old.exists() if old else values.get("data.source")):
        stale = {*_NAMED_DATA, *_TIED["data.source"], *_TIED["data.target"]} - {"data.size"}
    if values.get("rare_classes.min_pixels") == 0:  # no minimum suits any data
        stale.discard("rare_classes.min_pixels")
    return {key: value for key, value in values.items() if key not in stale}


def _settings_of(record: DataSet, values: Settings) -> Settings:
    """A record's size is for the paper's crop, and follows a smaller one."""
    scale = Config.of({"data.crop": values.get("data.crop", PAPER_CROP)}).data.crop / PAPER_CROP
    size = record.source_size and [round(side * min(scale, 1)) for side in record.source_size]
    return {"data.source_size": size, "data.margins": record.margins}


def parse_assignments(assignments: Sequence[str]) -> Settings:
    """`--set key=value` arguments. The values are YAML."""
    settings = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UserError(f"--set takes key=value, such as teacher.threshold=0.9, not {assignment!r}.")
        settings[key] = parse_yaml(value, f"The value of --set {key}")
    return settings


def _data_setting(data: str | Path | None) -> Settings:
    if data is None:
        return {}
    path = Path(data).expanduser()
    if not path.exists():
        raise UserError(f"The data {data} does not exist. --data takes the folder of the data sets, or a YAML file.")
    return {"data.file" if path.is_file() or path.suffix.lower() in YAML_SUFFIXES else "data.root": str(path)}


def _choose_preset(given: Settings, named: bool, corrects: bool) -> tuple[str, str]:
    if given.get("preset"):
        return plain_key(given["preset"]).replace("_", "-"), ""
    if corrects:
        return CORRECTION, "as the run starts from a model and the target has labels"
    if given.get("data.file"):
        from copt_uda.devices import pick_device

        on_cpu = pick_device(str(given.get("runtime.device", "auto")).lower()).type == "cpu"
        return ("own-data-cpu", "for your data on a CPU") if on_cpu else ("own-data-gpu", "for your data on a GPU")
    if named or "data.root" in given:
        return "gta2cs", "as no other was named"
    for folder in ("data/gta", "data/cityscapes"):
        if Path(folder).exists():
            return "gta2cs", f"as {folder} exists"
    return "demo", "on generated scenes, as no preset or data was named and there is no data/gta or data/cityscapes"


def _read_file(path: Path) -> tuple[Settings, bool]:
    """Its settings, and whether a run wrote it. Such a file is whole, so no preset adds to it."""
    content = read_yaml_mapping(path)
    values, derived = read_settings(content, path)
    if derived and isinstance(content["derived"], list):  # format 2 had another rule, so this would not repeat its run
        derived.pop("runtime.precision", None)
    return values | dict.fromkeys(derived or ()), derived is not None


def _read_preset(name: str) -> Settings:
    names = preset_names()
    if name not in names:
        raise UserError(f"There is no preset {name!r}; the nearest is {nearest(name, names)}. All: {', '.join(names)}.")
    return flatten(parse_yaml(_PRESETS.joinpath(f"{name}.yaml").read_bytes(), name))
