"""Checkpoints of the published DAFormer, HRDA, MIC and CoPT code."""

import re

from ..errors import UserError
from . import layouts, mit
from .architecture import Architecture
from .network import Network
from .state import State, below, load_exactly

PUBLISHED_DETAIL = 512


def network_state(checkpoint: State, prefix: str = "model.") -> State:
    """One of a checkpoint's networks in our names: `model.`, `ema_model.` or `imnet_model.`."""
    encoder = layouts.mit_state(below(checkpoint, f"{prefix}backbone."))
    heads = layouts.head_state(below(checkpoint, f"{prefix}decode_head."))
    return {f"encoder.{key}": tensor for key, tensor in encoder.items()} | heads


def import_student(
    checkpoint: State, origin: object, classes: int, detail_size: int = PUBLISHED_DETAIL
) -> tuple[Architecture, Network]:
    """The student, with its architecture read from the tensors. They cannot show HRDA's `detail_size`."""
    state = network_state(checkpoint) or network_state(checkpoint, "")
    classifier = state.get("head.classifier.weight")
    if classifier is None:
        raise UserError(
            f"{origin} is neither a copt-uda model nor a checkpoint of DAFormer, HRDA, MIC or CoPT. "
            "Give a run folder, its model.safetensors, or such a checkpoint."
        )
    architecture = Architecture(
        encoder=_variant(state, origin),
        head_width=classifier.shape[1],
        detail_size=detail_size if any(key.startswith("attention.") for key in state) else None,
    )
    if len(classifier) != classes:
        raise UserError(f"{origin} has {len(classifier)} classes, but the published models have {classes}.")
    network = architecture.build(classes)
    load_exactly(network, state, origin, f"{architecture.encoder} under a DAFormer head")
    return architecture, network


def _variant(state: State, origin: object) -> str:
    widths = tuple(len(state.get(f"encoder.stages.{s}.norm.weight", ())) for s in range(4))
    blocks = {match.groups() for key in state if (match := re.match(r"encoder\.stages\.(\d)\.blocks\.(\d+)", key))}
    depths = tuple(sum(stage == str(s) for stage, _ in blocks) for s in range(4))
    for name, shape in mit.VARIANTS.items():
        if shape == (widths, depths):
            return name
    raise UserError(
        f"The encoder in {origin} is none of MiT B0 to B5 (widths {widths}, depths {depths}). "
        "Only the published checkpoints with a MiT encoder can be imported."
    )
