"""What changes in a preset when a run on a data file starts from a model of ours."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from copt_uda.classes import class_key
from copt_uda.data_file import DataFile, read_data_file
from copt_uda.errors import UserError
from copt_uda.inference.location import description_in, find_model

from ..config.schema import Settings

CORRECTION = "correction"


@dataclass(frozen=True)
class Continuing:
    file: DataFile
    model: dict[str, Any]
    """The description in its file."""

    @classmethod
    def of(cls, given: Settings) -> Self | None:
        """None for any other run, and for one with a new class, which has to be learnt from the start."""
        if not (given.get("init") and given.get("data.file")):
            return None
        try:
            model = description_in(find_model(Path(given["init"]).expanduser())) or {}
            file = read_data_file(Path(given["data.file"]).expanduser())
        except UserError:  # reading them in earnest says more
            return None
        known = set(map(class_key, model.get("classes", {}).get("names", ())))
        return cls(file, model) if known.issuperset(map(class_key, file.class_set().names)) else None

    @property
    def corrects(self) -> bool:
        return any(one.labels for one in self.file.target)

    def settings(self, preset: str) -> Settings:
        """The model has had its opening phase. A correction keeps its windows too, and any range stated for it."""
        rule = self.model.get("preprocessing", {})
        kept = {"data.overlap": rule.get("overlap"), "data.sliding": bool(rule.get("window"))}
        kept |= {"data.crop": rule["window"]} if rule.get("window") else {}
        if rule.get("range_stated") and not any(one.range for one in [self.file, *self.file.target]):
            kept["data.target_range"] = rule.get("range")
        if not self.file.source:  # the model's own labels for the target keep what a few points do not show
            kept |= {"method": "mic", "steps": 100, "masking.weight": 0.25}
        return {"teacher.start": 0} | (kept if preset == CORRECTION else {})
