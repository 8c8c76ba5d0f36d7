"""Loading an encoder's pretrained weights, from the Hugging Face hub or from disk."""

import re
import textwrap
from pathlib import Path

from ..errors import UserError, first_line
from . import dinov2, layouts, mit
from .encoder import Encoder
from .state import State, load_exactly, read_file, tensors_in

PRETRAINED = "pretrained"
RANDOM = "random"
HUB_FILES = ("model.safetensors", "pytorch_model.bin")
_FILE_SUFFIXES = (".pth", ".pt", ".bin", ".safetensors", ".ckpt")


def load_pretrained(encoder: Encoder, name: str, weights: str) -> None:
    """`weights` is `pretrained` (the encoder's usual ones), `random`, a hub name, a file or a folder."""
    if weights == RANDOM:
        return
    if name in mit.VARIANTS:
        path = _locate(f"nvidia/{name}" if weights == PRETRAINED else weights)
        state = layouts.mit_state(tensors_in(read_file(path, "encoder weights")))
    elif name in dinov2.VARIANTS:
        path = _locate(f"facebook/{name}" if weights == PRETRAINED else weights)
        state = layouts.dinov2_state(tensors_in(read_file(path, "encoder weights")))
    else:
        path, state = _timm_state(name, weights)
    load_exactly(encoder, state, path, name)


def _timm_state(name: str, weights: str) -> tuple[Path, State]:
    """timm converts a model's weights to its feature pyramid's names, so let it load them."""
    import timm

    from .timm_encoder import TimmEncoder

    if weights == PRETRAINED:
        settings = timm.models.get_pretrained_cfg(name)
        if settings is None or not settings.hf_hub_id:
            raise UserError(f"timm has no pretrained weights for {name}. Give a file with model.weights=FILE.")
        weights = settings.hf_hub_id
    path = _locate(weights)
    given = tensors_in(read_file(path, "encoder weights"))
    overlay = {"state_dict": dict(given), "custom_load": False}
    try:
        # For some families timm passes over missing tensors. Those stay random, so two loads differ in them.
        first, second = (
            TimmEncoder(name, 0, pretrained=True, pretrained_cfg_overlay=overlay).state_dict() for _ in range(2)
        )
    except (RuntimeError, KeyError) as error:
        reason = textwrap.shorten(str(error), 300)
        raise UserError(f"{path} does not hold the tensors of {name}. {reason}") from None
    return path, {key: tensor for key, tensor in first.items() if tensor.equal(second[key])}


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
