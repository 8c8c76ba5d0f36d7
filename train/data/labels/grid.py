"""Whether a GeoTIFF mask lies on the same ground as its image."""

from pathlib import Path

import numpy as np

from copt_uda.cli import quoted
from copt_uda.errors import UserError
from copt_uda.io.tiff import read_placement

_TOLERANCE = 0.6
"""In pixels. A file may place its pixels by their centres or by their corners."""


def check_grid(image: str, mask: str, size: tuple[int, int]) -> None:
    ours, theirs = read_placement(Path(image)), read_placement(Path(mask))
    if ours is None or theirs is None:
        return
    corners = np.array([[0, 0, size[0], size[0]], [0, size[1], 0, size[1]], [1, 1, 1, 1]])
    if np.abs((ours - theirs) @ corners).max() > _TOLERANCE * np.hypot(*ours[:, :2]).max():
        raise UserError(
            f"{mask} lies on another grid than its image. Lay it on the image's, and use NEW.tif in its place: "
            f"gdal_create -if {quoted(image)} -bands 1 -ot Int32 -burn -1 -a_nodata -1 NEW.tif && "
            f"gdalwarp {quoted(mask)} NEW.tif"
        )
