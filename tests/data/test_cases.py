"""Small data sets of one photo and one mask, each in a form that is easy to misread."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from data_files import check, labels_of, load
from PIL import Image

from copt_uda.io.images import read_image

CASES = Path(__file__).parent / "cases"
RIGHT = {"background": 5144, "thing": 1000}


@pytest.mark.parametrize(
    ("case", "background"),
    [
        ("tiff-planar", 5144),
        ("tiff-three-bands", 5144),
        ("suffix-one-folder", 5144),
        ("suffix-on-image", 5144),
        ("negative-ignore", 4632),
        ("tiff-nodata", 4568),
    ],
)
def test_a_case_is_read(case, background):
    found = check(data=CASES / case / "data.yaml")
    assert not found["problems"] and found["source"]["pixels"] == RIGHT | {"background": background}
    assert (found["source"]["images"], found["target"]["images"], found["target"]["labelled"]) == (2, 2, 0)
    if case == "tiff-nodata":
        assert found["source"]["range"] == [0.75, 17.375]
    elif case.startswith("tiff"):
        assert np.array_equal(read_image(CASES / case / "img/1.tif"), Image.open(CASES / "photo.png"))
    assert any("by the rule" in notice for notice in found["notices"]) == case.startswith("suffix")


@pytest.mark.parametrize(
    ("case", "message", "classes", "more"),
    [
        ("binary-255", "{0: background, 255: thing}", "{0: background, 255: thing}", ""),
        ("binary-mixed", "2.png differ in kind", "{0: background, 1: thing, 255: thing}", ""),
        ("palettes-differ", "palette of lab/2.png", '{"#000000": background, "#c80000": thing}', ""),
        (
            "soft-edges",
            "smoothed: its edges hold 22 values between labels. Add `threshold",
            "[background, thing]",
            ", threshold: 128",
        ),
    ],
)
def test_a_case_is_refused_with_a_fix_that_works(case, message, classes, more):
    shutil.copytree(CASES / case, ".", dirs_exist_ok=True)
    found = check()
    assert message in found["problems"][0] and not any("never occur" in notice for notice in found["notices"])
    mask = np.asarray(Image.open(CASES / "mask.png")) > 0
    for rows in labels_of(load(f"classes: {classes}\nsource: {{images: img, labels: lab{more}}}").source):
        assert np.count_nonzero(rows != mask) == (4 if more else 0)  # smoothing has rounded the corners
