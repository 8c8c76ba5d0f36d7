"""Time and peak memory of the real commands on large inputs: python benchmarks/scale.py [PART...]

small:   every command, on 4 images of 640×480 in each role, with 3 classes. Training makes 10 steps.
photos:  the same on 40 images of 4000×3000 in each role, with 19 classes. These two fetch CLIP and DINOv2-small.
listing: start-up on a GTA-sized listing with its statistics cached, and on one ten times that size.
hrda:    HRDA MiT-B5 predicting one 2048×1024 image.
large:   a model with the architecture and geometry of `camvid-day2dusk` predicting an 8000×8000 image.
many:    that model predicting 20 and 400 frames.
mosaic:  12,000×12,000 GeoTIFFs as source, target and validation set: 20 steps of the default, and a prediction.
         MOSAIC_SETTINGS adds arguments to copt-train, such as `--steps 1200` or `--set data.scale=1`.
"""

import io
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from made_up import write_data
from PIL import Image

BIN = Path(sys.executable).parent
WRITE_MODEL = """
import sys
from pathlib import Path
import torch
from copt_uda.classes import CAMVID, CITYSCAPES
from copt_uda.inference.model_file import Model, save_model
from copt_uda.train.planning.rules import Facts, resolve
from copt_uda.train.config.plan import architecture_of
from copt_uda.train.planning.layers import make_config

plan = resolve(make_config(sys.argv[1]), Facts(), torch.device("cpu"))
architecture = architecture_of(plan)
classes = CAMVID if "camvid" in sys.argv[1] else CITYSCAPES
model = Model(architecture.build(len(classes)), architecture, classes, plan.preprocessing)
save_model(model, Path("model.safetensors"))
"""


def measure(title: str, command: str, until: str | None = None) -> None:
    """Run a command to its end, or stop it at the first line that starts with `until`."""
    name, *arguments = command.split()
    start = time.perf_counter()
    with subprocess.Popen(
        [BIN / name, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert process.stdout
        output = ""
        for line in process.stdout:
            output += line
            if until and line.startswith(until):
                process.kill()
                break
        seconds = time.perf_counter() - start
        _, status, usage = os.wait4(process.pid, 0)
    failed = until not in output if until else status != 0
    if failed:
        sys.exit(output)
    print(f"{title:<46}{seconds:7.1f} s {usage.ru_maxrss * 1024 / 1e9:6.2f} GB", flush=True)


def random_model(preset: str) -> None:
    """In a process of its own, as a child's peak memory starts from its parent's."""
    subprocess.run([sys.executable, "-c", WRITE_MODEL, preset], check=True)


def picture(width: int, height: int) -> Image.Image:
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)).resize((width, height))


def every_command(count: int, size: tuple[int, int], classes: int) -> None:
    write_data(Path(), size, count, classes, val=True)
    for command in (
        "copt-prompts generate --domains real --source paper",
        "copt-embed --classes data.yaml --out text.pt",
        "copt-data check --data data.yaml",
        "copt-train --data data.yaml --embeddings text.pt --steps 10 --out runs/one --set runtime.device=cpu",
        "copt-eval runs/one --device cpu",
        "copt-predict runs/one target --device cpu",
        "copt-ask runs/one --device cpu",
        "copt-label target --embeddings text.pt --out masks --device cpu",
        "copt-compare runs",
        "copt-export runs/one --out model.onnx",
    ):
        measure(f"{count} images of {size[0]}×{size[1]}, {command.split()[0]}", command)


def listing() -> None:
    image, label = io.BytesIO(), io.BytesIO()
    picture(8, 8).save(image, "PNG")
    Image.fromarray(np.full((8, 8), 7, np.uint8)).save(label, "PNG")
    settings = "--set model.encoder=mit-b0 --set model.weights=random --set data.val=null --set data.target=null"
    for count in (24_966, 249_660):
        for folder, content in (("images", image), ("labels", label)):
            Path("data/gta", folder).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                if not (path := Path("data/gta", folder, f"{number:06}.png")).exists():
                    path.write_bytes(content.getvalue())
        for state in ("filling the cache", "cached"):
            measure(f"start-up, {count:,} pairs, {state}", f"copt-train --method source-only {settings}", "Images:")


def hrda() -> None:
    random_model("gta2cs")
    picture(2048, 1024).save("frame.png")
    measure("HRDA MiT-B5, 2048×1024", "copt-predict model.safetensors frame.png --device cpu")


def large() -> None:
    random_model("camvid-day2dusk")
    picture(8000, 8000).save("large.jpg")
    measure("ResNet-18, 8000×8000", "copt-predict model.safetensors large.jpg --device cpu")


def many() -> None:
    random_model("camvid-day2dusk")
    for count in (20, 400):
        Path(str(count)).mkdir()
        for number in range(count):
            picture(480, 360).save(f"{count}/{number}.jpg")
        measure(f"ResNet-18, {count} frames", f"copt-predict model.safetensors {count} --out out{count} --device cpu")


def write_mosaics() -> None:
    """Squares of six classes. The source is 8-bit, in strips; the target is 16-bit, tiled, and a third no-data."""
    side, rng = 12_000, np.random.default_rng(0)
    classes, colours = rng.integers(0, 6, (side // 100, side // 100), np.uint8), rng.integers(20, 255, (6, 3), np.uint8)
    labels = classes.repeat(100, 0).repeat(100, 1)
    place = [(33550, 12, 3, (0.3, 0.3, 0)), (33922, 12, 6, (0, 0, 0, 4e5, 5e6, 0))]
    tifffile.imwrite("classes.tif", labels, compression="zstd", extratags=place)
    tifffile.imwrite("source.tif", colours[classes].repeat(100, 0).repeat(100, 1), compression="zstd", extratags=place)
    target = (16 * colours[classes].astype(np.uint16)).repeat(100, 0).repeat(100, 1)
    target[: side // 3] = 0
    tifffile.imwrite("target.tif", target, compression="zstd", tile=(512, 512), extratags=[*place, (42113, 2, 0, "0")])
    Path("data.yaml").write_text(
        "classes: [water, field, forest, road, building, rock]\n"
        "source: {images: source.tif, labels: classes.tif}\n"
        "target: {images: target.tif}\n"
        "val: {images: target.tif, labels: classes.tif}\n"
    )


def mosaic() -> None:
    writer = multiprocessing.Process(target=write_mosaics)  # a child's peak memory starts from its parent's
    writer.start()
    writer.join()
    measure("six classes, embedding", "copt-embed --classes data.yaml --template <class> --out text.pt")
    settings = f"--set runtime.device=cpu {os.environ.get('MOSAIC_SETTINGS', '')}"
    train = f"copt-train --data data.yaml --embeddings text.pt --steps 20 --out run {settings}"
    measure("12,000×12,000, training and validation", train)
    measure("12,000×12,000, prediction", "copt-predict run target.tif --confidence --device cpu")


def main() -> None:
    parts = {"small": partial(every_command, 4, (640, 480), 3), "photos": partial(every_command, 40, (4000, 3000), 19)}
    parts |= {part.__name__: part for part in (listing, hrda, large, many, mosaic)}
    for name in sys.argv[1:] or parts:
        if name not in parts:
            sys.exit(__doc__)
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            os.environ["COPT_CACHE"] = f"{scratch}/cache"
            parts[name]()


if __name__ == "__main__":
    main()
