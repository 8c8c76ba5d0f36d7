"""Reading a run's data and embeddings, and settling its config by them."""

import shlex
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from copt_uda.cli import notice
from copt_uda.embeddings import Embeddings, load_embeddings
from copt_uda.errors import UserError, listing
from copt_uda.inference.model_file import Model
from copt_uda.models.architecture import encoder_name
from copt_uda.text.domains import canonical_domain

from ..config.schema import Config
from ..data.catalogue import Catalogue
from ..data.dataset import Data, load_data, remarks
from .layers import make_config
from .rules import resolve


def read_inputs(
    requested: Config, device: torch.device, init: Model | None, saved: dict[str, Any] | None
) -> tuple[Config, Data, Tensor | None]:
    """The resolved config, the data and the text rows. `saved` is the inputs of a checkpoint being resumed."""
    earlier = Config.parse(saved["config"], "The checkpoint's settings") if saved else None
    requested = _with_architecture(requested, init, earlier)
    catalogue = Catalogue(requested.data)
    artifact = _artifact(requested, catalogue, saved)
    data = load_data(catalogue, requested.uses_teacher)
    text = artifact.rows_for(data.classes.names, catalogue.classes_argument) if artifact else None
    config = resolve(requested, data, device, earlier)

    for role, found in (("source", data.source), ("target", data.target), ("val", data.val)):
        for remark in remarks(role, found) if found else ():
            notice(remark)
    if artifact and not saved:
        _compare_domains(artifact, config.data.domains)
    return config, data, text


def _with_architecture(config: Config, init: Model | None, earlier: Config | None) -> Config:
    """A run that starts from a model has that model's architecture."""
    keys = {"encoder", "head_width", "input_scale"}
    if init:
        values = init.architecture.model_dump(include=keys) | {"hrda": init.architecture.detail_size is not None}
    elif config.init and earlier:
        values = earlier.model.model_dump(include=keys | {"hrda"})
    else:
        return config
    other_encoder = values["encoder"] != encoder_name(config.model.encoder)
    if other_encoder and config.preset and config.model.freeze_blocks == make_config(config.preset).model.freeze_blocks:
        values["freeze_blocks"] = 0
    if changed := [f"model.{key}={value}" for key, value in values.items() if getattr(config.model, key) != value]:
        notice(f"The architecture is that of {config.init}: {', '.join(changed)}.")
    if other_encoder:
        values |= {key: None for key in ("drop_path", "freeze_statistics") if f"model.{key}" in config.derived}
    return config.model_copy(update={"model": config.model.model_copy(update=values)})


def _artifact(config: Config, catalogue: Catalogue, saved: dict[str, Any] | None) -> Embeddings | None:
    if not config.uses_copt:
        return None
    if not config.embeddings:
        raise UserError(
            "The copt method needs --embeddings FILE. Make one with copt-prompts generate and "
            f"copt-embed --classes {shlex.quote(catalogue.classes_argument)}, or train without text: --method mic."
        )
    path = Path(config.embeddings).resolve()
    if saved and saved["text"] is not None and str(path) == saved["config"]["embeddings"] and not path.exists():
        return Embeddings(saved["text"], tuple(saved["classes"]))
    return load_embeddings(config.embeddings)


def _compare_domains(artifact: Embeddings, expected: list[str]) -> None:
    if expected and set(map(canonical_domain, expected)) != set(map(canonical_domain, artifact.domains)):
        notice(
            f"The embeddings describe {listing(artifact.domains) or 'no domain'}, but this preset's domains are "
            f"{listing(expected)}. Run copt-prompts generate --domains {shlex.join(expected)}, then copt-embed."
        )
