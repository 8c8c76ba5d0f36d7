"""Writing a data file and reading it as a run would."""

import json
from pathlib import Path

from commands import call

from copt_uda.train.config.schema import DataConfig
from copt_uda.train.data.dataset import load_data
from copt_uda.train.data.listing.catalogue import Catalogue

ONE_SET = "source: {images: img, labels: lab}"


def load(text=None, **settings):
    if text:
        Path("data.yaml").write_text(text, encoding="utf-8")
    return load_data(Catalogue(DataConfig(file="data.yaml", **settings)), needs_target=False)


def labels_of(found):
    return [found.split.read_label(sample) for sample in found.split.samples]


def pairs_of(found):
    return {sample.name: Path(sample.label).name for sample in found.split.samples}


def check(text=None, data="data.yaml"):
    """What `copt-data check --json` prints."""
    if text:
        Path(data).write_text(text, encoding="utf-8")
    result = call("copt-data check --json --data", data)
    found = json.loads(result.out)
    assert result.code == bool(found["problems"])
    return found
