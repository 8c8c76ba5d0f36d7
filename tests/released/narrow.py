"""MiT-B0 and DINOv2-small, a few channels wide, so that their checkpoints are small enough to commit.

Their code, the names of their tensors and the order of those stay as they are.
"""

from contextlib import contextmanager
from unittest.mock import patch

import timm

from copt_uda.models import mit

DINOV2_WIDTH, DINOV2_DEPTH, DINOV2_GRID = 4, 3, 4


@contextmanager
def narrow_encoders():
    create_model = timm.create_model

    def create_narrow(name, **options):
        if name == "vit_small_patch14_dinov2":
            options |= {"embed_dim": DINOV2_WIDTH, "depth": DINOV2_DEPTH, "num_heads": 1, "img_size": 14 * DINOV2_GRID}
        return create_model(name, **options)

    with (
        patch.dict(mit.VARIANTS, {"mit-b0": ((4, 4, 5, 8), (1, 1, 1, 1))}),
        patch.object(timm, "create_model", create_narrow),
    ):
        yield
