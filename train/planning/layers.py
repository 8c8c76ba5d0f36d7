"""From a preset, a config file, data and overrides to one `Config`."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from copt_uda.data_file import YAML_SUFFIXES
from copt_uda.errors import UserError, nearest
from copt_uda.io.files import check_format_version
from copt_uda.io.yaml_file import parse_yaml, read_yaml_mapping
from copt_uda.schema import plain_key

from ..config.schema import FORMAT_VERSION, Config, DataConfig

Settings = dict[str, Any]
"""Values by dotted key."""

_PRESETS = files("copt_uda.train.planning.presets")
_SECTIONS = {key.partition(".")[0] for key in Config.dotted_keys() if "." in key}
_TIED_TO_DATA = {
    *(f"data.{key}" for key in DataConfig.model_fields if key not in ("crop", "size", "sliding", "max_class_share")),
    "feature_distance.classes",
    "rare_classes.min_pixels",
}
_NAMED_DATA = {"data.root", "data.source", "data.target", "data.val"}
_SIZES = ("data.size", "data.source_size")
_FOLLOWERS = {
    "steps": ("optimizer.warmup", "validate_every", "teacher.decay"),
    "batch_size": ("model.freeze_statistics",),
    "model.encoder": ("model.drop_path", "model.freeze_statistics"),
    "model.hrda": ("model.freeze_statistics",),
    "model.weights": ("model.freeze_statistics",),
    "data.crop": ("masking.block", "rare_classes.crop_pixels", "model.freeze_statistics", *_SIZES),
    "data.size": _SIZES,
    "data.file": _SIZES,
    "data.source": ("feature_distance.classes",),
    "runtime.device": ("runtime.precision",),
}
"""The values that `rules.py` works out from each setting."""
_PATHS = ("embeddings", "init", "data.file", "data.root")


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
    same_data: bool = False,
) -> tuple[Config, str]:
    """The config, and why its preset was chosen. With `same_data`, `data` is that of `file`, perhaps moved."""
    from_file = _read_file(Path(file)) if file else {}
    typed = _data_setting(data) | _flatten({k: str(v) if isinstance(v, Path) else v for k, v in overrides.items()}, "")
    if preset is not None:
        typed["preset"] = preset
    name, reason = _choose_preset(from_file | typed, named=bool(file or data))
    values = _overlay(_overlay(_read_preset(name), from_file, False), typed, same_data)
    if values.get("data.file") and (ignored := sorted(typed.keys() & _NAMED_DATA)):
        raise UserError(
            f"The data is that of {values['data.file']}, so {ignored[0]} (or --data FOLDER) would have no effect. "
            "Edit that file, pass another as --data, or name a --preset."
        )
    for key in _PATHS:
        if isinstance(values.get(key), str):
            values[key] = str(Path(values[key]).expanduser())
    origin = f"The settings (with {file}) cannot be used" if file else "The settings cannot be used"
    return Config.parse(_nest(values | {"preset": name}), origin), reason


def _overlay(values: Settings, layer: Settings, same_data: bool) -> Settings:
    """`layer` over `values`, less those values that held only for the data, encoder or setting it replaces."""
    changed = {key for key, value in layer.items() if str(value) != str(values.get(key))}
    stale: set[str] = set()
    if layer.get("data.file") and not same_data and _replaces_data(values, layer):
        stale |= _TIED_TO_DATA
    else:
        changed.discard("data.file")
    if "model.encoder" in changed:
        stale.add("model.freeze_blocks")
    derived = values.get("derived")
    derived = derived if isinstance(derived, list) else []
    followers = {key for cause in changed for key in _FOLLOWERS.get(cause, ()) if key in derived}
    kept = {key: value for key, value in values.items() if key not in stale} | dict.fromkeys(followers)
    return kept | {"derived": [key for key in derived if str(key) not in changed | stale | followers]} | layer


def parse_assignments(assignments: Sequence[str]) -> Settings:
    """`--set key=value` arguments. The values are YAML."""
    settings = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UserError(f"--set takes key=value, such as teacher.threshold=0.9, not {assignment!r}.")
        settings[key] = parse_yaml(value, f"The value of --set {key}")
    return settings


def _replaces_data(values: Settings, layer: Settings) -> bool:
    """Whether `layer`'s data file stands for other data than `values` name, rather than for the same again."""
    earlier = values.get("data.file")
    if not earlier:
        return bool(values.get("data.source"))
    return Path(str(earlier)).resolve() != Path(str(layer["data.file"])).resolve()


def _data_setting(data: str | Path | None) -> Settings:
    if data is None:
        return {}
    path = Path(data).expanduser()
    if not path.exists():
        raise UserError(f"The data {data} does not exist. --data takes the folder of the data sets, or a YAML file.")
    return {"data.file" if path.is_file() or path.suffix.lower() in YAML_SUFFIXES else "data.root": str(path)}


def _choose_preset(given: Settings, named: bool) -> tuple[str, str]:
    if given.get("preset"):
        return plain_key(given["preset"]).replace("_", "-"), ""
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


def _read_file(path: Path) -> Settings:
    values = _flatten(read_yaml_mapping(path), str(path))
    version = str(values.pop("format_version", FORMAT_VERSION))
    check_format_version(int(version) if version.isdecimal() else None, FORMAT_VERSION, path, "config")
    if int(version) == 1 and "derived" in values:  # a run wrote it, so its preset must add nothing
        values.setdefault("model.freeze_statistics", False)
    return values


def _read_preset(name: str) -> Settings:
    names = preset_names()
    if name not in names:
        raise UserError(f"There is no preset {name!r}; the nearest is {nearest(name, names)}. All: {', '.join(names)}.")
    return _flatten(parse_yaml(_PRESETS.joinpath(f"{name}.yaml").read_bytes(), name), name)


def _flatten(values: Mapping[str, Any], origin: str) -> Settings:
    flat: Settings = {}
    for typed, value in values.items():
        key = plain_key(typed)
        entries = {key: value}
        if key in _SECTIONS:
            if not isinstance(value, dict | None):
                raise UserError(f"{key} is a group of settings, not a value. Name one of them, as {key}.KEY.")
            entries = {f"{key}.{plain_key(inner)}": item for inner, item in (value or {}).items()}
        if twice := flat.keys() & entries:
            raise UserError(f"{origin or 'The command'} sets {min(twice)} twice. Keep one.")
        flat |= entries
    return flat


def _nest(settings: Settings) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        section, _, inner = key.partition(".")
        if section in _SECTIONS:
            nested.setdefault(section, {})[inner] = value
        else:
            nested[key] = value
    return nested
