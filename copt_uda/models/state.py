"""Reading tensors from files, renaming them, and loading them strictly."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..errors import UserError, listing

State = dict[str, Tensor]
Renames = Sequence[tuple[str, Any]]
"""Regular expressions and their replacements, applied in turn."""
_FILLS = {"uniform_", "normal_", "kaiming_uniform_", "erfinv_", "mul_", "add_", "clamp_"}
"""The steps of PyTorch's and timm's random initialisations."""


class Unfilled(TorchFunctionMode):
    """For networks whose weights come from a file. New parameters get no random values, which take seconds to draw.

    Loading gives them the file's own tensors and not copies, so a part that is never used takes no memory.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        target = args[0] if args else (kwargs or {}).get("tensor")
        if isinstance(target, nn.Parameter):
            if func.__name__ in _FILLS:
                return target
            if func.__name__ == "copy_" and (args[1].shape, args[1].dtype) == (target.shape, target.dtype):
                target.data = args[1]
                return target
        return func(*args, **kwargs or {})


def read_file(path: Path, kind: str) -> dict[str, Any]:
    """The dictionary in a safetensors or PyTorch file. No code in the file is run."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    try:
        with warnings.catch_warnings(action="ignore"):
            safetensors = path.suffix.lower() == ".safetensors"
            content = load_file(path) if safetensors else torch.load(path, "cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:  # a damaged file can fail in any of the unpickler's steps
        if isinstance(error, SafetensorError) and str(error).startswith("Path "):
            raise UserError(f"{path} cannot be opened, as its path is not UTF-8. Rename the file or folder.") from None
        content = None
    if not isinstance(content, dict):
        raise UserError(
            f"{path} cannot be read as {kind}: it is cut short, is another kind of file, "
            "or holds more than tensors and plain values. Fetch or copy it again."
        )
    return content


def tensors_in(content: Mapping[str, Any]) -> State:
    """The tensors of a bare state dict, or of one kept under `state_dict` or `model`."""
    inner = content.get("state_dict", content.get("model", content))
    if not isinstance(inner, Mapping):
        return {}
    return {str(key).removeprefix("module."): value for key, value in inner.items() if isinstance(value, Tensor)}


def below(state: State, prefix: str) -> State:
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


def rename(state: State, renames: Renames) -> State:
    for pattern, replacement in renames:
        state = {re.sub(pattern, replacement, key): value for key, value in state.items()}
    return state


def join(state: State, parts: Sequence[str], whole: str) -> State:
    """Stack the rows of sibling layers, such as `key` and `value`, into one layer called `whole`."""
    joined = dict(state)
    for key in state:
        names = [key.replace(f".{parts[0]}.", f".{part}.") for part in parts]
        if f".{parts[0]}." in key and all(name in state and state[name].shape == state[key].shape for name in names):
            joined[key.replace(f".{parts[0]}.", f".{whole}.")] = torch.cat([joined.pop(name) for name in names])
    return joined


def load_exactly(module: nn.Module, state: State, origin: object, name: str) -> None:
    """Load `state`, which must hold the module's tensors, in their shapes, and no others."""
    wanted = module.state_dict()
    problems = {
        "missing": [key for key in wanted if key not in state],
        "of the wrong shape": [
            f"{key} is {tuple(state[key].shape)}, not {tuple(tensor.shape)}"
            for key, tensor in wanted.items()
            if key in state and state[key].shape != tensor.shape
        ],
        "left over": [key for key in state if key not in wanted],
    }
    if faults := [f"{len(keys)} {kind} ({listing(keys, 2)})" for kind, keys in problems.items() if keys]:
        raise UserError(
            f"{origin} does not hold the tensors of {name}: {'; '.join(faults)}. "
            "Check that the file is whole and is for this model."
        )
    module.load_state_dict(state)
