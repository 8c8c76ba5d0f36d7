"""Whether a GeoTIFF mask lies on the same ground as its image."""

import numpy as np
import tifffile
from numpy.typing import NDArray

from copt_uda.cli import quoted
from copt_uda.errors import UserError

_TOLERANCE = 0.6
"""In pixels. A file may place its pixels by their centres or by their corners."""


def check_grid(image: str, mask: str) -> None:
    ours, theirs = _placement(image), _placement(mask)
    if ours is None or theirs is None:
        return
    pixel_side = np.hypot(*ours[0][:, :2]).max()
    if np.abs((ours[0] - theirs[0]) @ ours[1]).max() > _TOLERANCE * pixel_side:
        raise UserError(
            f"{mask} lies on another grid than its image. Lay it on the image's, and use NEW.tif in its place: "
            f"gdal_create -if {quoted(image)} -bands 1 -ot Int32 -burn -1 -a_nodata -1 NEW.tif && "
            f"gdalwarp {quoted(mask)} NEW.tif"
        )


def _placement(path: str) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
    """The 2×3 matrix that takes a pixel's (x, y, 1) to the ground, and the file's four corners as such columns."""
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        matrix, scale, tie = (
            page.tags.valueof(f"Model{name}Tag") for name in ("Transformation", "PixelScale", "Tiepoint")
        )
    corners = np.array([[0, 0, 1, 1], [0, 1, 0, 1], [1, 1, 1, 1]]) * [[page.imagewidth], [page.imagelength], [1.0]]
    if np.size(matrix) == 16:
        return np.reshape(matrix, (4, 4))[:2, [0, 1, 3]], corners
    if np.size(scale) < 2 or np.size(tie) != 6:
        return None
    return np.array([[scale[0], 0, tie[3] - tie[0] * scale[0]], [0, -scale[1], tie[4] + tie[1] * scale[1]]]), corners
