"""Small trees in the layouts and encodings of the real downloads."""

from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image
from samples import save, scene

CITYSCAPES_IDS = np.array([7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33, 0], np.uint8)
SYNTHIA_IDS = np.array([3, 4, 2, 21, 5, 7, 15, 9, 6, 0, 1, 10, 17, 8, 13, 19, 22, 12, 11, 14], np.uint16)
TRAIN_IDS = np.array([*range(19), 255], np.uint8)
SYNTHIA_TRAIN_IDS = np.where(np.isin(TRAIN_IDS, [9, 14, 16]), 255, TRAIN_IDS)
SIZE = (128, 64)


def frame(seed, size=SIZE):
    return scene(seed, size, classes=20)


def gta(root, prepared=False):
    for i in range(3):
        save(root / f"gta/images/{i + 1:05}.png", frame(i)[0])
        rows = frame(i, (130, 66) if i == 2 else SIZE)[1]  # as in the real set, one has another size
        label = Image.fromarray(np.where(rows == 19, 34, CITYSCAPES_IDS[rows]).astype(np.uint8))
        label.putpalette(np.random.default_rng(0).integers(0, 256, 105, np.uint8).tobytes())
        save(root / f"gta/labels/{i + 1:05}.png", label)
        if prepared:
            save(root / f"gta/labels/{i + 1:05}_labelTrainIds.png", TRAIN_IDS[rows])
    (root / "gta/split.mat").write_bytes(b"MATLAB")


def synthia(root, prepared=False):
    base = root / ("synthia" if prepared else "synthia/RAND_CITYSCAPES")
    (base / "GT/LABELS").mkdir(parents=True)
    for i in range(3):
        image, rows = frame(i)
        save(base / f"RGB/{i:07}.png", image)
        save(base / f"GT/COLOR/{i:07}.png", image)
        instances = np.full_like(rows, 900, np.uint16)
        imagecodecs.imwrite(base / f"GT/LABELS/{i:07}.png", np.dstack([SYNTHIA_IDS[rows], instances, 0 * instances]))
        if prepared:
            save(base / f"GT/LABELS/{i:07}_labelTrainIds.png", SYNTHIA_TRAIN_IDS[rows])


def cityscapes(root, prepared=False):
    for offset, (part, city) in enumerate({"train": "aachen", "val": "lindau", "test": "berlin"}.items()):
        for i in range(2):
            (image, rows), stem = frame(10 * offset + i), f"{part}/{city}/{city}_{i:06}_000019"
            save(root / f"cityscapes/leftImg8bit/{stem}_leftImg8bit.png", image)
            save(
                root / f"cityscapes/gtFine/{stem}_gtFine_labelIds.png",
                CITYSCAPES_IDS[rows] * (part != "test"),
            )
            save(root / f"cityscapes/gtFine/{stem}_gtFine_color.png", image)
            if prepared:
                save(root / f"cityscapes/gtFine/{stem}_gtFine_labelTrainIds.png", TRAIN_IDS[rows])


def acdc(root, prepared=False):
    images, labels = (root / "acdc" / ("" if prepared else top) for top in ("rgb_anon_trainvaltest", "gt_trainval"))
    for number, condition in enumerate(("fog", "night", "rain", "snow")):
        for offset, part in enumerate(("train", "val", "test")):
            (image, rows), stem = (
                frame(number + 4 * offset),
                f"GP0{number}{offset}/GP0{number}{offset}_frame_000001",
            )
            save(images / f"rgb_anon/{condition}/{part}_ref/{stem}_rgb_ref_anon.png", image)
            for folder in [f"{condition}/{part}", *([part] if prepared else [])]:
                save(images / f"rgb_anon/{folder}/{stem}_rgb_anon.png", image)
                if part != "test":
                    save(labels / f"gt/{folder}/{stem}_gt_labelTrainIds.png", TRAIN_IDS[rows])
                    save(labels / f"gt/{folder}/{stem}_gt_labelIds.png", CITYSCAPES_IDS[rows])


def dark_zurich(root, prepared=False):
    for i in range(2):
        (image, rows), stem = frame(i), f"GOPR0356/GOPR0356_frame_{i:06}"
        for folder in ("train/night", "val/night", "test/night"):
            save(root / f"dark_zurich/rgb_anon/{folder}/{stem}_rgb_anon.png", image)
        for folder in ("train/day", "train/twilight", "val_ref/day", "test_ref/day"):
            save(
                root / f"dark_zurich/rgb_anon/{folder}/GOPR0356_ref/GOPR0356_frame_{i:06}_ref_rgb_anon.png",
                image,
            )
        save(root / f"dark_zurich/gt/val/night/{stem}_gt_labelTrainIds.png", TRAIN_IDS[rows])


BENCHMARKS = {
    "gta2cs": (gta, cityscapes),
    "synthia2cs": (synthia, cityscapes),
    "cs2acdc": (cityscapes, acdc),
    "cs2dz": (cityscapes, dark_zurich),
}


def build(preset, root="data", prepared=False):
    for write in BENCHMARKS[preset]:
        write(Path(root), prepared)
