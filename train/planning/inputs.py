"""Reading a run's data and embeddings, and planning it by them."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from copt_uda.cli import notice, quoted
from copt_uda.embeddings import Embeddings, load_embeddings
from copt_uda.errors import UserError, listing
from copt_uda.inference.model_file import Model
from copt_uda.inference.preprocessing import fitted_size
from copt_uda.text.domains import canonical_domain

from ..config.plan import Plan, limit_of
from ..config.schema import Config
from ..config.stored import ARCHITECTURE, canonical
from ..data.dataset import Data, load_data
from ..data.listing.catalogue import Catalogue
from ..data.sampling.survey import Survey
from .rules import Facts, resolve


def read_inputs(
    request: Config, device: torch.device, init: Model | None, saved: dict[str, Any] | None
) -> tuple[Plan, Data, Tensor | None]:
    """The plan, the data and the embeddings of its classes. `saved` is the inputs of a checkpoint being resumed."""
    catalogue = Catalogue(request.data)
    artifact = _artifact(request, catalogue, saved)
    data = load_data(catalogue, request.uses_teacher)
    text = artifact.rows_for(data.classes.names, catalogue.classes_argument) if artifact else None
    facts = Facts.of(data)
    plan = resolve(request, facts, device, init)
    names = plan.feature_distance.classes
    if unknown := [name for name, index in zip(names, data.classes.indices(names), strict=True) if index is None]:
        raise UserError(f"feature_distance.classes names {listing(unknown)}, which the data's classes do not.")

    if data.labelled and not plan.data.labelled_share:
        notice("The target's labels are not used, as data.labelled_share is 0.")
        data.labelled = None
    for remark in data.notices:
        notice(remark)
    if not saved:
        _say_what_was_chosen(request, plan, facts, data.source)
        if artifact:
            _compare_domains(artifact, plan.data.domains)
    return plan, data, text


def _say_what_was_chosen(request: Config, plan: Plan, facts: Facts, source: Survey) -> None:
    asked, planned = canonical(request), plan.flat()
    if changed := [f"{key}={planned[key]}" for key in ARCHITECTURE if asked[key] not in (None, planned[key])]:
        notice(f"The architecture is that of {request.init}: {', '.join(changed)}.")
    size = plan.data.size
    if request.data.size is None and request.init:
        notice(f"The working size is that of {request.init}: {size if size == 'native' else '{}×{}'.format(*size)}.")
    elif request.data.size is None and size != "native" and abs(min(size) - min(facts.size)) > 1:
        notice(
            f"Images are resized to fit {size[0]}×{size[1]}, {min(size) / min(facts.size):.2g} times their typical "
            "size. --set data.size=native keeps them as they are."
        )
    width, height = np.median(source.sizes, axis=0).astype(int).tolist()
    factor = fitted_size((width, height), limit_of(plan.data.source_size))[0] / width
    expected = min(size) / min(facts.size) if size != "native" else 1
    if request.data.source_size is None and not 0.5 <= factor / expected <= 2:
        notice(
            f"Source images are resized to {factor:.2g} times their typical size, to match the target's frame. If they "
            "show a larger or smaller area at the target's scale instead, set data.source_size."
        )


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
