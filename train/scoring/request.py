"""What `copt-eval` is asked to score. It needs no torch."""

from dataclasses import dataclass
from pathlib import Path

from copt_uda.data_file import YAML_SUFFIXES

from ..config.schema import Config, Settings, flatten
from ..planning.layers import make_config, preset_names
from ..records.folder import RunFolder


@dataclass
class Request:
    model: Path
    preset: str | None
    data: str | None
    settings: Settings

    @property
    def run_config(self) -> Path | None:
        run = RunFolder(self.model.parent)
        return run.config if self.model in run.models and run.has_config() else None

    @property
    def names_data(self) -> bool:
        return bool(self.preset or self.data or self.run_config)

    def config(self, *, published: bool = False, hrda: bool = True) -> Config:
        preset, run_config, settings = self.preset, None if published else self.run_config, flatten(self.settings)
        if published:
            # The four benchmarks have a preset for each architecture, and the checkpoint decides between them.
            benchmark = (preset or "gta2cs").lower().removesuffix("-512")
            if f"{benchmark}-512" in preset_names():
                preset = benchmark if hrda else f"{benchmark}-512"
        elif preset and run_config and not self.data:
            settings = {"data.root": make_config(file=run_config).data.root, **settings}
        elif not (preset or run_config) and Path(self.data or "").suffix.lower() in YAML_SUFFIXES:
            preset = "own-data-cpu"  # scoring is the same on any device
        return make_config(preset, file=None if preset else run_config, data=self.data, settings=settings)
