"""What to tell a user whose folder is missing, or holds a format that is not read."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from copt_uda.io.folders import find_files

_EXPORT = "Export the labels from the annotation tool as COCO JSON (with polygons), or as PNG masks."
_FIXES = {
    (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".wmv"): (
        "a video. Turn it into images with: mkdir frames && ffmpeg -i {} -vf fps=1 frames/%06d.png"
    ),
    (".xml",): f"XML, as CVAT and Pascal VOC write it. {_EXPORT} In a VOC folder, the masks are in SegmentationClass.",
    (".csv", ".ndjson", ".jsonl", ".mat"): f"a label format that is not read. {_EXPORT}",
    (".geojson", ".shp", ".gpkg"): (
        "vector data. Burn it into a mask for each image with: gdal_create -if IMAGE.tif -bands 1 -ot Byte MASK.tif "
        "&& gdal_rasterize -a CLASS_FIELD {} MASK.tif"
    ),
    (".npy", ".npz"): "a NumPy file. Save each array with tifffile.imwrite(NAME + '.tif', array).",
    (".nii", ".nii.gz", ".nrrd", ".mha"): "a volume. Save its slices as TIFF or PNG files, one for each.",
    (".dcm",): "DICOM. Convert it with DCMTK: dcmj2pnm +on2 {} OUT.png",
    (
        ".heic",
        ".heif",
        ".avif",
        ".jp2",
        ".jxl",
        ".psd",
    ): "an image format that is not read. Convert it: magick {} OUT.png",
    (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar"): "an archive. Unpack it, and name the folder.",
}


def unread_format(path: Path) -> str | None:
    """What `path`, or a file below it, is and how to convert it, if it is of a known kind."""
    for suffixes, fix in _FIXES.items():
        named = [path] if path.name.lower().endswith(suffixes) and path.is_file() else []
        for file in named or [path / name for name in find_files(path, suffixes)[:1]]:
            return f"{file} is {fix.format(shlex.quote(str(file)))}"
    return None


def other_json(path: Path) -> str:
    return f"{path} is neither COCO JSON (images, annotations, categories) nor LabelMe JSON (shapes). {_EXPORT}"


def nothing_in(folder: Path, wanted: str) -> str:
    """Why `folder` gives no files of the `wanted` kind."""
    if hint := unread_format(folder):
        return hint if folder.is_file() else f"{folder} holds no {wanted}. {hint}"
    if folder.is_file():
        return f"{folder} is a file, where a folder of {wanted} is needed. Name its folder."
    if folder.is_symlink() and not folder.exists():
        return f"{folder} is a link to {folder.readlink()}, which does not exist."
    return f"{folder} holds no {wanted}." if folder.is_dir() else f"{folder} does not exist."


def moved_to(path: Path, bases: Iterable[Path]) -> Path | None:
    """Where a missing `path` is now: the longest end of it that exists below one of `bases`."""
    ends = [Path(*path.parts[start:]) for start in range(1, len(path.parts))]
    return next((base / end for base in bases for end in ends if (base / end).exists()), None)
