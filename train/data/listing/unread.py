"""What to tell a user whose folder is missing, or holds a format that is not read."""

from collections.abc import Iterable
from pathlib import Path

from copt_uda.cli import quoted
from copt_uda.io.folders import find_files

from ..labels.shapes import EXPORT

_FIXES = {
    ".mp4 .avi .mov .mkv .webm .m4v .mpg .wmv": (
        "a video. Turn it into images with: mkdir frames && ffmpeg -i {} -vf fps=1 frames/%06d.png"
    ),
    ".xml": f"XML, as CVAT and Pascal VOC write it. {EXPORT} In a VOC folder, the masks are in SegmentationClass.",
    ".csv .ndjson .jsonl .mat": f"a label format that is not read. {EXPORT}",
    ".geojson .shp .gpkg": (
        "vector data. Make a mask for each image. UNDRAWN is what ground outside all shapes gets: your background "
        "class's value if every object is drawn, and otherwise 255, which is ignored.\n"
        "    gdal_create -if IMAGE.tif -bands 1 -ot Byte -burn UNDRAWN -a_nodata 255 MASK.tif\n"
        "  Then burn in each class's value, ending with the classes that lie on top:\n"
        "    gdal_rasterize -where \"FIELD='NAME'\" -burn VALUE {} MASK.tif"
    ),
    ".npy .npz": (
        "a NumPy file. Save each array with tifffile.imwrite(NAME + '.tif', array). An image must be H×W or H×W×3. A "
        "mask must be H×W, so take the argmax of one with a channel for each class, background included."
    ),
    ".nii .nii.gz .nrrd .mha": (
        "a volume. Save each slice as a TIFF, with its values unchanged. Cut images and masks along the same axis."
    ),
    ".dcm": (
        "DICOM. Export masks from the annotation tool as PNG, since converting rescales their values. Convert each "
        "image with DCMTK: dcmj2pnm +on2 {} OUT.png"
    ),
    ".heic .heif .avif .jp2 .jxl .psd": "an image format that is not read. Convert it: magick {} -delete 1--1 OUT.png",
    ".zip .tar .tar.gz .tgz .7z .rar": "an archive. Unpack it, and name the folder.",
}


def nothing_in(folder: Path, wanted: str) -> str:
    """Why `folder` gives no files of the `wanted` kind."""
    files = [folder] if folder.is_file() else [folder / name for name in find_files(folder, ("",))]
    for suffixes, fix in _FIXES.items():
        for file in files:
            if file.name.lower().endswith(tuple(suffixes.split())):
                start = "" if file == folder else f"{folder} holds no {wanted}. "
                return f"{start}{file} is {fix.format(quoted(file))}"
    if folder.is_file():
        return f"{folder} is a file, where a folder of {wanted} is needed. Name its folder, or one image and its mask."
    if folder.is_symlink() and not folder.exists():
        return f"{folder} is a link to {folder.readlink()}, which does not exist."
    return f"{folder} holds no {wanted}." if folder.is_dir() else f"{folder} does not exist."


def moved_to(path: Path, bases: Iterable[Path]) -> Path | None:
    """Where a missing `path` is now: the longest end of it that exists below one of `bases`."""
    ends = [Path(*path.parts[start:]) for start in range(1, len(path.parts))]
    return next((base / end for base in bases for end in ends if (base / end).exists()), None)
