"""Have a release write the files that `test_released.py` opens, and pack them as VERSION.tar.xz beside this script.

To add a release, install it in an environment of its own, and give it an entry in `RUNS` with a run for each kind of
step or stored setting that is new in it. Then run this script with that environment's Python, and commit the archive:

    OMP_NUM_THREADS=1 path/to/release/.venv/bin/python tests/released/write.py

Never write an archive again to make a test pass: users hold such files.
"""

import json
import os
import shlex
import shutil
import signal
import sys
import tarfile
from contextlib import chdir, suppress
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import narrow
import numpy as np
import torch
from PIL import Image

from copt_uda import Segmenter, load_embeddings
from copt_uda.embed.cli import main as embed
from copt_uda.embeddings import Embeddings, save_embeddings
from copt_uda.prompt_gen.cli import main as prompts
from copt_uda.train.commands.train import main as train

HERE = Path(__file__).resolve().parent
VERSION = version("copt-uda")
DATA_FILE = """\
classes: {0: road, 1: car, 7: person}
feature_distance: [car]
source: {images: day/images, labels: day/masks}
target: {images: night}
val: {images: val/images, labels: val/masks}
"""


def sets(*settings):
    return "".join(f" --set {setting}" for setting in settings)


# With these rates and thresholds, every loss counts within a few steps, and only some of the pseudo-labels do.
COMMON = "copt-train --data data.yaml --embeddings text.pt" + sets(
    *("log_every=1", "report=false", "model.weights=random", "model.head_width=4"),
    *("optimizer.lr=3e-3", "optimizer.head_lr=2e-2", "feature_distance.weight=0.5"),
)
MIT = sets("model.encoder=mit-b0", "model.freeze_blocks=0", "data.crop=32", "teacher.threshold=0.35")
DINOV2 = sets("model.encoder=dinov2-small", "model.freeze_blocks=1", "data.crop=42")
FLOAT32 = sets("runtime.precision=float32", "runtime.prediction_precision=float32")  # on any processor
OLD = f"{COMMON} --steps 6" + sets("copt.centred=false")  # 0.2.0 had no centred loss for a batch with two classes
OWN = f"{COMMON} --preset own-data-cpu --steps 14{DINOV2}{FLOAT32}" + sets("teacher.threshold=0.55")
PAPER = f"{COMMON} --preset gta2cs-512 --steps 6{MIT}{FLOAT32}" + sets(
    *("data.crop=64", "data.size=96x72", "data.crop_margins=[2,4]"),
    "optimizer.lr=6e-5",  # at the higher rate, these runs depend on how the processor rounds
)
HRDA = sets("model.hrda=true", "data.sliding=true", "teacher.threshold=0")
RUNS = {  # each run's command, and the step at which it is stopped
    "0.2.0": {
        "mit": (OLD + MIT, 3),
        "dinov2": (OLD + DINOV2 + sets("optimizer.layer_decay=0.5", "teacher.threshold=0.37"), 3),
    },
    "0.3.0": {
        "opening": (OWN, 7),  # self-training starts after step 9
        "self-training": (OWN, 11),
        "dacs": (f"{OWN} --method dacs", 11),
        "unmasked": (OWN + sets("masking.weight=0"), 11),
        "paper": (PAPER, 3),
        "hrda": (PAPER + HRDA, 3),
    },
}[VERSION]


def write_data():
    rng = np.random.default_rng(0)
    colours = rng.integers(20, 215, (3, 3))
    for folder in ("day/images", "day/masks", "val/images", "val/masks", "night"):
        Path(folder).mkdir(parents=True)
    for i in range(3):
        for role in ("day", "val", "night"):
            tiles = rng.permutation([0, 1, 1, 1, 1, 2]).reshape(2, 3)
            indices = tiles.repeat(24, axis=0).repeat(24, axis=1)[:, :64]
            image = (colours[indices] + 13 * rng.integers(0, 4, (48, 64, 1))).astype(np.uint8)
            if role == "night":
                Image.fromarray(image // 2).save(f"night/{i}.png")
            else:
                Image.fromarray(image).save(f"{role}/images/{i}.png")
                Image.fromarray(np.array([0, 1, 7], np.uint8)[indices]).save(f"{role}/masks/{i}.png")
    Path("data.yaml").write_text(DATA_FILE)
    save_embeddings(Embeddings(torch.arange(24.0).view(3, 8).sin(), ("road", "car", "person")), Path("text.pt"))


def call(main, line):
    with patch.object(sys, "argv", shlex.split(line)), suppress(SystemExit):
        main()


def write_run(name, command, stop):
    """`NAME-unfinished`; `NAME`, which is that run resumed to its end; and the probabilities of its model."""
    step_class = import_module(f"copt_uda.train{'' if VERSION == '0.2.0' else '.method'}.step").AdaptationStep
    step_once = step_class.__call__

    def stopping(self, step, batch):
        if step == stop - 1:
            signal.raise_signal(signal.SIGTERM)
        return step_once(self, step, batch)

    with patch.object(step_class, "__call__", stopping):
        call(train, f"{command} --out {name}")
    shutil.copytree(name, f"{name}-unfinished")
    call(train, f"{command} --out {name} --resume")
    unread = [f"{name}/last.pt", f"{name}-unfinished/model.safetensors", "*/events.*", "*/.lock"]
    for pattern in unread:  # to keep the archive small
        for path in Path().glob(pattern):
            path.unlink()
    np.save(f"{name}.npy", probabilities(Segmenter.load(name), "night/0.png")[:, ::4, ::4])


def probabilities(model, image):
    if VERSION != "0.2.0":
        return model.probabilities(image)
    with torch.no_grad():
        return torch.cat(list(model.logit_bands(model.network_input(model.read(image)))), 2).softmax(1)[0].numpy()


def without_owner(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main():
    if VERSION == "0.2.0":  # it had a DINOv2 of its own
        from copt_uda.models import dinov2

        dinov2.VARIANTS["dinov2-small"] = narrow.DINOV2_WIDTH, narrow.DINOV2_DEPTH
        dinov2.HEAD_WIDTH, dinov2.POSITION_GRID = narrow.DINOV2_WIDTH, narrow.DINOV2_GRID
    with TemporaryDirectory() as cache, TemporaryDirectory() as folder, chdir(folder), narrow.narrow_encoders():
        os.environ["COPT_CACHE"] = cache
        write_data()
        call(prompts, "copt-prompts generate --domains day night --source paper")
        call(embed, "copt-embed --encoder sentence --classes data.yaml")
        np.save("embedded.npy", load_embeddings("artifacts/v1.pt").embeddings.numpy())
        for name, (command, stop) in RUNS.items():
            write_run(name, command, stop)
        Path("runs.json").write_text(json.dumps({"folder": str(Path.cwd()), "runs": RUNS}, indent=1))
        with tarfile.open(HERE / f"{VERSION}.tar.xz", "w:xz") as archive:
            archive.add(".", filter=without_owner)


if __name__ == "__main__":
    main()
