"""TIFFs of every layout, no-data, and the range that scales 16-bit images."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from data_files import ONE_SET, check, labels_of, load
from PIL import Image
from samples import save, scene

from copt_uda import UserError
from copt_uda.io.images import from_pil, read_picture, to_rgb
from copt_uda.io.tiff import write_geotiff

IMAGE, LABELS = scene(0)
SIXTEEN = IMAGE.astype(np.uint16) * 257
GREY = np.dstack([IMAGE[:, :, 0]] * 3)
FIVE = np.dstack([SIXTEEN[:, :, 0] // 2, SIXTEEN[:, :, ::-1], SIXTEEN[:, :, 0] // 3])
PLACE = [
    (33550, 12, 3, (0.5, 0.5, 0.0)),
    (33922, 12, 6, (0, 0, 0, 4e5, 5e6, 0)),
    (34735, 3, 8, (1, 1, 0, 1, 3072, 0, 1, 32633)),
    (34737, 2, 0, "UTM 33N|"),
]
BANDS = {"photometric": "minisblack", "planarconfig": "contig"}
FILE = Path("x.tif")


@pytest.mark.parametrize(
    ("samples", "options", "bands", "expected"),
    [
        (SIXTEEN.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, None, IMAGE),
        (SIXTEEN, {"byteorder": ">", "compression": "lzw", "predictor": True}, None, IMAGE),
        (SIXTEEN, {"bigtiff": True, "tile": (16, 16), "compression": "zstd"}, None, IMAGE),
        (~SIXTEEN[:, :, 0], {"photometric": "miniswhite"}, None, GREY),
        (~IMAGE[:, :, 0], {"photometric": "miniswhite"}, None, GREY),
        (SIXTEEN.astype(np.uint32), {"photometric": "rgb"}, None, IMAGE),
        (SIXTEEN.astype(np.float64), BANDS, None, IMAGE),
        (np.dstack([SIXTEEN, SIXTEEN[:, :, 0]]), {"photometric": "rgb", "extrasamples": ["unassalpha"]}, None, IMAGE),
        (np.dstack([~IMAGE, 0 * LABELS]), {"photometric": "separated"}, None, IMAGE),
        (IMAGE[:, :, 0], {"colormap": np.tile(np.arange(256, dtype=np.uint16)[::-1] * 257, (3, 1))}, None, ~GREY),
        (FIVE, BANDS, [4, 3, 2], IMAGE),
        (FIVE, BANDS, [4], GREY),
        (FIVE.transpose(2, 0, 1), {"photometric": "minisblack"}, [4, 3, 2], IMAGE),
    ],
)
def test_every_layout(samples, options, bands, expected):
    tifffile.imwrite(FILE, samples, **options)
    picture = read_picture(FILE, (0, 65535), bands)
    assert np.array_equal(picture.pixels, expected) and picture.valid is None and picture.geo is None


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("RGB", "jpeg"),
        ("YCbCr", "jpeg"),
        ("YCbCr", "raw"),
        ("1", "group4"),
        ("P", "packbits"),
        ("LA", "raw"),
        ("LAB", "raw"),
    ],
)
def test_what_pillow_writes_looks_as_pillow_shows_it(mode, compression):
    Image.fromarray(IMAGE).convert(mode).save(FILE, compression=compression)
    shown = Image.fromarray(IMAGE).convert(mode) if compression == "raw" else Image.open(FILE)
    assert np.array_equal(read_picture(FILE).pixels, shown.convert("RGB"))


def test_bands_are_asked_for_checked_and_kept():
    Path("img").mkdir()
    tifffile.imwrite("img/x.tif", FIVE[:, :, :4], photometric="rgb", extrasamples=["unspecified"])
    save("lab/x.png", LABELS)
    text = "classes: [a, b, c]\nrange: [0, 65535]\nsource: {images: img, labels: lab, bands: %s}"
    for bands, message in (
        ("[]", "x.tif has 4 bands"),
        ("[5, 1, 2]", "x.tif has no band 5"),
        ("[1, 2]", "one band or three"),
    ):
        with pytest.raises(UserError, match=message):
            load(text % bands)
    data = load(text % "[4, 3, 2]")
    split = data.source.split
    assert data.bands == (4, 3, 2) and np.array_equal(
        split.read_picture(split.samples[0], data.ranges["source"]).pixels, IMAGE
    )


@pytest.mark.parametrize("length", [6, 100, 3000])
def test_a_cut_off_file_is_named(length):
    tifffile.imwrite(FILE, SIXTEEN, compression="zlib")
    FILE.write_bytes(FILE.read_bytes()[:length])
    with pytest.raises(UserError, match=r"x\.tif cannot be read"):
        read_picture(FILE)


@pytest.mark.parametrize(
    ("kind", "mark", "declared"),
    [
        ("u1", 0, "0"),
        ("u2", 65535, "65535"),
        ("i2", -32768, "-32768"),
        ("f4", np.nan, None),
        ("f4", -9999, None),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
    ],
)
def test_no_data_counts_for_no_range_and_no_label(kind, mark, declared):
    samples = IMAGE.astype(kind)
    samples[:9], samples[20, 20, 0] = mark, 0
    Path("img").mkdir()
    tifffile.imwrite("img/x.tif", samples, photometric="rgb", extratags=[(42113, 2, 0, declared)] if declared else [])
    save("lab/x.png", LABELS)
    data = load(f"classes: [a, b, c]\n{ONE_SET}")
    (labels,), picture = labels_of(data.source), read_picture(Path("img/x.tif"))
    assert (
        (labels[:9] == 255).all()
        and np.array_equal(labels[9:], LABELS[9:])
        and np.array_equal(picture.valid, labels != 255)
    )
    assert not picture.pixels[:9].any() and np.array_equal(picture.pixels[21:], IMAGE[21:])
    assert kind == "u1" or 0 < data.ranges["source"][0] < data.ranges["source"][1] < 256


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_a_mask_lies_on_its_geotiff(kind):
    tifffile.imwrite(FILE, np.dstack([IMAGE, 255 * (LABELS > 0).astype(np.uint8)]), extratags=PLACE, byteorder=">")
    picture = read_picture(FILE)
    assert np.array_equal(picture.valid, LABELS > 0)
    write_geotiff(Path("mask.tif"), LABELS.astype(kind), picture.geo, np.eye(3, dtype=np.uint8) * 255, no_data=255)
    with tifffile.TiffFile(FILE) as image, tifffile.TiffFile("mask.tif") as mask:
        assert (
            mask.geotiff_metadata == image.geotiff_metadata and mask.geotiff_metadata["ProjectedCSTypeGeoKey"] == 32633
        )
        assert np.array_equal(mask.asarray(), LABELS) and mask.pages[0].nodata == 255


@pytest.mark.parametrize("side", [8, 48])
@pytest.mark.parametrize(
    ("samples", "hot"), [(SIXTEEN // 32, 65535), (IMAGE / 255, 900), (IMAGE / 255, -900), (IMAGE / 127.5 - 1, np.inf)]
)
def test_one_outlier_changes_no_other_pixel(samples, hot, side):
    clean = samples[:side, :side]
    spoiled = clean.copy()
    spoiled[0, 0] = hot
    assert np.array_equal(to_rgb(spoiled)[1:], to_rgb(clean)[1:])
    assert to_rgb(clean).mean() > IMAGE[:side, :side].mean() - 1


def test_an_open_image_reads_as_its_file():
    tifffile.imwrite(FILE, SIXTEEN // 16)
    assert np.array_equal(from_pil(Image.open(FILE), (0, 4095)).pixels, read_picture(FILE, (0, 4095)).pixels)


def scans(**factors):
    for folder, factor in factors.items():
        for i in range(2):
            save(f"{folder}/{i}.png", scene(i)[0][:, :, 0] * np.uint16(factor))
            save(f"lab/{i}.png", scene(i)[1])


@pytest.mark.parametrize(("factor", "own"), [(16, False), (15, False), (256, True), (1, True)])
def test_validation_images_get_their_own_range_only_if_the_targets_spoils_them(factor, own):
    scans(img=4, new=16, val=factor)
    text = f"classes: [a, b, c]\n{ONE_SET}\ntarget: {{images: new}}\nval: {{images: val, labels: lab}}"
    found, data = check(text), load()
    assert {role: tuple(found[role]["range"]) for role in data.ranges} == data.ranges
    assert data.ranges["val"] == (data.val.value_range() if own else data.target.value_range())
    assert any("have their own range" in notice for notice in data.notices) == own
    assert load(target_range=(0, 9)).ranges == {"source": data.ranges["source"], "target": (0, 9), "val": (0, 9)}


def test_sets_of_different_depths_look_alike():
    scans(twelve=16, sixteen=256)
    data = load("classes: [a, b, c]\nsource: [{images: twelve, labels: lab}, {images: sixteen, labels: lab}]")
    split = data.source.split
    pictures = [split.read_picture(sample, data.ranges["source"]).pixels for sample in split.samples]
    assert np.array_equal(pictures[:2], pictures[2:]) and np.ptp(pictures) == 255
