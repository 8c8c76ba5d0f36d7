"""Loading an encoder's pretrained weights, from the Hugging Face hub or from disk."""

import re
from pathlib import Path
from textwrap import shorten

from ..errors import UserError, first_line
from .encoder import Encoder
from .encoders import EncoderSpec, encoder_spec
from .state import State, load_exactly, read_file, tensors_in

PRETRAINED = "pretrained"
RANDOM = "random"
HUB_FILES = ("model.safetensors", "pytorch_model.bin")
_FILE_SUFFIXES = (".pth", ".pt", ".bin", ".safetensors", ".ckpt")


def load_pretrained(encoder: Encoder, name: str, weights: str) -> None:
    """`weights` is `pretrained` (the encoder's usual ones), `random`, a hub name, a file or a folder."""
    if weights == RANDOM:
        return
    spec = encoder_spec(name)
    path = _locate(weights if weights != PRETRAINED else spec.weights or _timm_weights(spec.model))
    state = tensors_in(read_file(path, "encoder weights"))
    load_exactly(encoder, spec.layout(state) if spec.layout else _timm_state(spec, state, path), path, name)


def _timm_weights(name: str) -> str:
    from timm.models import get_pretrained_cfg

    if repository := getattr(get_pretrained_cfg(name), "hf_hub_id", None):
        return str(repository)
    raise UserError(f"timm has no pretrained weights for {name}. Give a file with model.weights=FILE.")


def _timm_state(spec: EncoderSpec, given: State, path: Path) -> State:
    """timm converts weights of many layouts to its own names, so let it load them."""
    overlay = {"state_dict": dict(given), "custom_load": False}
    try:
        # For some families timm passes over missing tensors. Those stay random, so two loads differ in them.
        first, second = (spec.build(pretrained=True, pretrained_cfg_overlay=overlay).state_dict() for _ in range(2))
    except (RuntimeError, KeyError) as error:
        raise UserError(f"{path} does not hold the tensors of {spec.model}. {shorten(str(error), 300)}") from None
    return {key: tensor for key, tensor in first.items() if tensor.equal(second[key])}


def _locate(weights: str) -> Path:
    path = Path(weights).expanduser()
    if path.is_dir():
        return next((path / file for file in HUB_FILES if (path / file).exists()), path / HUB_FILES[0])
    if path.exists() or weights.endswith(_FILE_SUFFIXES) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", weights):
        return path
    return _download(weights)


def _download(repository: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        try:
            return Path(hf_hub_download(repository, HUB_FILES[0]))
        except EntryNotFoundError:
            return Path(hf_hub_download(repository, HUB_FILES[1]))
    except Exception as error:  # the hub client passes on its HTTP library's errors too
        raise UserError(
            f"The encoder weights {repository} cannot be fetched: {first_line(error)}\n"
            "Check the connection and the name, or download them and pass --set model.weights=FILE."
        ) from None
