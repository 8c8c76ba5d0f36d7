"""Files of version 0.2.0, whose DINOv2 had other tensor names, in another order."""

from typing import Any

from torch import nn
from torch.optim import Optimizer

from .state import Renames, State, rename

_DINOV2: Renames = [
    (r"^(encoder\.)?(?=class_token|positions|embed\.|blocks\.|norm\.)", r"\1body."),
    (r"body\.class_token", "body.cls_token"),
    (r"body\.positions", "body.pos_embed"),
    (r"body\.embed", "body.patch_embed.proj"),
    (r"(\d)\.(qkv|proj)\.", r"\1.attn.\2."),
    (r"\.(fc\d)\.", r".mlp.\1."),
    (r"\.scale(\d)", r".ls\1.gamma"),
]


def upgrade_state(state: State) -> State:
    """A network's or an encoder's tensors, under today's names."""
    return rename(state, _DINOV2) if {"class_token", "encoder.class_token"} & state.keys() else state


def upgrade_checkpoint(content: dict[str, Any], student: nn.Module, optimizer: Optimizer) -> None:
    """Make a checkpoint fit today's `student` and its `optimizer`, in place. One that fits stays as it is."""
    if "encoder.class_token" not in content["student"]:
        return
    content |= {part: upgrade_state(content[part]) for part in ("student", "teacher", "reference") if part in content}
    # The optimiser numbered the parameters group by group, and both went in the order of the student's tensors.
    place = {student.get_parameter(name): i for i, name in enumerate(content["student"])}
    groups = sorted(sorted(place[parameter] for parameter in group["params"]) for group in optimizer.param_groups)
    number = {i: n for n, i in enumerate(i for group in groups for i in group)}
    saved = {n: group for group in content["optimizer"]["param_groups"] for n in group["params"]}
    numbered = [[number[place[parameter]] for parameter in group["params"]] for group in optimizer.param_groups]
    content["optimizer"]["param_groups"] = [saved[numbers[0]] | {"params": numbers} for numbers in numbered]
