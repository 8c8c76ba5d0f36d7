"""Reading a run's data and embeddings, and planning it by them."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from copt_uda.cli import notice, quoted, say
from copt_uda.embeddings import Embeddings, load_embeddings
from copt_uda.errors import UserError, listing
from copt_uda.inference.model_file import Model
from copt_uda.text.domains import canonical_domain

from ..config.plan import Plan
from ..config.schema import Config
from ..config.stored import ARCHITECTURE, canonical
from ..data.dataset import Data, load_data
from ..data.framing import choose_framing, scale_lines
from ..data.listing.catalogue import Catalogue
from .continuing import CORRECTION
from .rules import Facts, resolve


def read_inputs(
    request: Config, device: torch.device, init: Model | None, saved: dict[str, Any] | None
) -> tuple[Plan, Data, Tensor | None]:
    """The plan, the data and the embeddings of its classes. `saved` is the inputs of a checkpoint being resumed."""
    catalogue = Catalogue(request.data)
    artifact = _artifact(request, catalogue, saved)
    data = load_data(catalogue, request.uses_teacher, needs_source=not request.init)
    text = artifact.rows_for(data.classes.names, catalogue.classes_argument) if artifact else None
    if saved:
        framing, reason = saved["config"]["data"].get("framing", "scene"), "as when the run began"
    else:
        framing, reason = choose_framing(catalogue, data.surveys, init.preprocessing if init else None)
    plan = resolve(request, Facts.of(data, framing), device, init)
    names = plan.feature_distance.classes
    if unknown := [name for name, index in zip(names, data.classes.indices(names), strict=True) if index is None]:
        raise UserError(f"feature_distance.classes names {listing(unknown)}, which the data's classes do not.")

    if data.labelled and not plan.data.labelled_share:
        if not data.source:
            raise UserError("There is no source, so data.labelled_share=0 would leave nothing to train on. Raise it.")
        notice("The target's labels are not used, as data.labelled_share is 0.")
        data.labelled = None
    for remark in data.notices:
        notice(remark)
    if not saved:
        _say_what_was_inherited(request, plan, init)
        if init and (dropped := [name for name in init.classes.names if data.classes.indices([name]) == [None]]):
            notice(f"The new model loses {listing(dropped, 20)}, which the data's classes do not name.")
        if plan.preset == CORRECTION and plan.embeddings and not plan.uses_embeddings:
            notice("A correction does not use the embeddings. For a full run with them, name an own-data --preset.")
        say("\n".join(scale_lines(plan.data, data.surveys, reason)))
        if artifact:
            _compare_domains(artifact, plan.data.domains)
    return plan, data, text


def _say_what_was_inherited(request: Config, plan: Plan, init: Model | None) -> None:
    asked, planned = canonical(request), plan.flat()
    if changed := [f"{key}={planned[key]}" for key in ARCHITECTURE if asked[key] not in (None, planned[key])]:
        notice(f"The architecture is that of {request.init}: {', '.join(changed)}.")
    if init and request.data.size is None and plan.data.framing == init.preprocessing.framing == "scene":
        notice(f"The working size is that of {request.init}.")


def _artifact(config: Config, catalogue: Catalogue, saved: dict[str, Any] | None) -> Embeddings | None:
    if not config.uses_embeddings:
        return None
    if not config.embeddings:
        raise UserError(
            "The copt method needs --embeddings FILE. Make one with copt-prompts generate and "
            f"copt-embed --classes {quoted(catalogue.classes_argument)}, or train without text: --method mic."
        )
    path = Path(config.embeddings).resolve()
    if saved and saved["text"] is not None and str(path) == saved["config"]["embeddings"] and not path.exists():
        return Embeddings(saved["text"], tuple(saved["classes"]))
    return load_embeddings(config.embeddings)


def _compare_domains(artifact: Embeddings, expected: list[str]) -> None:
    if expected and set(map(canonical_domain, expected)) != set(map(canonical_domain, artifact.domains)):
        notice(
            f"The embeddings describe {listing(artifact.domains) or 'no domain'}, but this preset's domains are "
            f"{listing(expected)}. Run copt-prompts generate --domains {quoted(*expected)}, then copt-embed."
        )
