"""Other projects' tensor names, turned into ours."""

import re

from .state import Renames, State, join, rename


def _stage(rest: str) -> object:
    """A replacement for a match whose first group counts stages from 1."""
    return lambda match: f"stages.{int(match[1]) - 1}.{rest}."


_NVLABS: Renames = [
    (r"^patch_embed(\d)\.proj\.", _stage("embed")),
    (r"^patch_embed(\d)\.norm\.", _stage("embed_norm")),
    (r"^block(\d)\.", _stage("blocks")),
    (r"^norm(\d)\.", _stage("norm")),
    (r"dwconv\.dwconv", "dwconv"),
]

_MMSEG: Renames = [
    (r"^layers\.(\d)\.0\.projection\.", r"stages.\1.embed."),
    (r"^layers\.(\d)\.0\.norm\.", r"stages.\1.embed_norm."),
    (r"^layers\.(\d)\.1\.", r"stages.\1.blocks."),
    (r"^layers\.(\d)\.2\.", r"stages.\1.norm."),
    (r"attn\.out_proj", "proj"),
    (r"ffn\.layers\.0", "mlp.fc1"),
    (r"ffn\.layers\.1", "mlp.dwconv"),
    (r"ffn\.layers\.4", "mlp.fc2"),
]

_HUB: Renames = [
    (r"^(segformer\.)?encoder\.", ""),
    (r"^patch_embeddings\.(\d)\.proj\.", r"stages.\1.embed."),
    (r"^patch_embeddings\.(\d)\.layer_norm\.", r"stages.\1.embed_norm."),
    (r"^block\.(\d)\.", r"stages.\1.blocks."),
    (r"^layer_norm\.(\d)\.", r"stages.\1.norm."),
    (r"layer_norm_(\d)", r"norm\1"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"attention\.self\.query", "attn.q"),
    (r"attention\.self\.layer_norm", "attn.norm"),
    (r"attention\.self", "attn"),
    (r"mlp\.dense", "mlp.fc"),
    (r"dwconv\.dwconv", "dwconv"),
]

_DINOV2: Renames = [
    (r"^dinov2\.", ""),
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^encoder\.layer", "blocks"),
    (r"^layernorm", "norm"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"attention\.attention", "attn"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
    (r"^", "body."),
]

_HEADS: Renames = [
    (
        r"^(head\.|scale_attention\.)?",
        lambda match: "attention." if match[1] == "scale_attention." else "head.",
    ),
    (r"embed_layers\.(\d)\.proj", r"embed.\1"),
    (r"fuse_layer\.aspp_modules\.0", "plain"),
    (r"fuse_layer\.aspp_modules\.(\d)\.(\w+)_conv", lambda match: f"dilated.{int(match[1]) - 1}.{match[2]}"),
    (r"fuse_layer\.bottleneck", "bottleneck"),
    (r"fuse_layer", "plain"),
    (r"conv_seg", "classifier"),
]


def _without_classifier(state: State) -> State:
    return {key: value for key, value in state.items() if not key.startswith(("head.", "classifier."))}


def mit_state(state: State) -> State:
    """MiT weights in the NVlabs, mmsegmentation or Hugging Face layout."""
    state = _without_classifier(state)
    if any(key.startswith("layers.") for key in state):
        return _unpack_mmseg(rename(state, _MMSEG))
    if any("patch_embeddings" in key for key in state):
        return join(rename(state, _HUB), ["key", "value"], "kv")
    return rename(state, _NVLABS)


def _unpack_mmseg(state: State) -> State:
    unpacked = {}
    for key, tensor in state.items():
        if packed := re.fullmatch(r"(.*)\.attn\.in_proj_(weight|bias)", key):
            third = len(tensor) // 3
            unpacked[f"{packed[1]}.q.{packed[2]}"] = tensor[:third]
            unpacked[f"{packed[1]}.kv.{packed[2]}"] = tensor[third:]
        else:
            unpacked[key] = tensor.flatten(1) if ".mlp.fc" in key and tensor.ndim == 4 else tensor
    return unpacked


def dinov2_state(state: State) -> State:
    """DINOv2 weights in the Hugging Face or timm layout."""
    state = rename(_without_classifier(state), _DINOV2)
    state.pop("body.embeddings.mask_token", None)
    return join(state, ["query", "key", "value"], "qkv")


def head_state(state: State) -> State:
    """The entries below `decode_head.` in a DAFormer or HRDA checkpoint."""
    return rename(state, _HEADS)
