"""The formulas behind the weights and images of the golden files."""

import json
import math
import zlib
from functools import cache

import numpy as np
import pytest
import torch
from commands import GOLDEN

MEAN, STD = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])

PRECISIONS = [
    pytest.param("cpu", torch.float64, id="float64"),
    pytest.param("cpu", torch.float32, id="float32"),
    *([pytest.param("cuda", torch.float32, id="cuda")] if torch.cuda.is_available() else []),
]


@cache
def golden(name):
    return dict(np.load(GOLDEN / name)) if name.endswith(".npz") else json.loads((GOLDEN / name).read_text())


def generator(name):
    return np.random.RandomState(zlib.crc32(name.encode()))


def normal(name, shape):
    return torch.from_numpy(np.asarray(generator(name).standard_normal(shape)))


def weight(key, shape):
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    z = normal(key, shape)
    if key.endswith("running_var"):
        value = 1 + 0.2 * z.abs()
    elif key.endswith(("running_mean", "bias")):
        value = 0.1 * z
    elif len(shape) == 1:
        value = 1 + 0.1 * z
    else:
        gain = (
            4 if key.endswith("conv_seg.weight") else 0.5 if key.endswith(("attn.proj.weight", "mlp.fc2.weight")) else 1
        )
        value = gain * z / math.sqrt(math.prod(shape[1:]))
    return value.float()


def checkpoint(model, prefixes=("model.",)):
    """The state dict of a published checkpoint, such as `hrda-b0`."""
    keys = golden(f"keys-{model}.json")["keys"]
    return {key: weight(key, entry["shape"]) for key, entry in keys.items() if key.startswith(prefixes)}


def image_bytes(name, n, h, w):
    rng = generator(name)
    coarse = rng.randint(0, 192, (n, 3, math.ceil(h / 16), math.ceil(w / 16)))
    return coarse.repeat(16, 2).repeat(16, 3)[:, :, :h, :w] + rng.randint(0, 64, (n, 3, h, w))


def image(name, n, h, w):
    return torch.from_numpy((image_bytes(name, n, h, w) - MEAN[:, None, None]) / STD[:, None, None]).float()
