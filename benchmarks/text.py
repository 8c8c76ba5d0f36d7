"""CLIP class embeddings: speed against plain `encode_text`, and time and memory for many classes.

Run with `python benchmarks/text.py [--classes 100 1000]`.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import open_clip
import torch

from copt_uda.classes import CITYSCAPES
from copt_uda.embed.averaging import class_means
from copt_uda.embed.cli import DEFAULT_MODELS
from copt_uda.embed.clip import ClipEncoder
from copt_uda.embed.prompts import DEFAULT_TEMPLATE, Template
from copt_uda.prompt_gen.paper import paper_answers

BIN = Path(sys.executable).parent
BATCH_SIZE = 64


def timed(label: str, work: Callable[[], torch.Tensor]) -> tuple[torch.Tensor, float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label:20} {wall:6.1f} s wall {cpu:6.1f} s CPU")
    return result, wall, cpu


@torch.no_grad()
def compare_with_encode_text() -> None:
    attributes = {answer.domain: answer.attributes for answer in paper_answers(["synthetic", "real"])}
    template, names = Template(DEFAULT_TEMPLATE), CITYSCAPES.names
    prompts = [prompt for name in names for prompt in template.prompts(name, sum(attributes.values(), ()))]
    encoder = ClipEncoder(DEFAULT_MODELS["clip"])
    model = open_clip.create_model(*encoder.model.split(":")).eval()

    def plain(texts: list[str]) -> torch.Tensor:
        return torch.cat([model.encode_text(batch) for batch in open_clip.tokenize(texts).split(BATCH_SIZE)])

    plain(prompts[:4])
    encoder.encode(prompts[:4])
    print(f"{len(names)} classes, {len(prompts)} prompts, {torch.get_num_threads()} threads, loading left out")
    expected, plain_wall, plain_cpu = timed("plain encode_text", lambda: plain(prompts))
    means, wall, cpu = timed("copt-embed", lambda: class_means(encoder, template, names, attributes, BATCH_SIZE)[0])
    difference = (expected.unflatten(0, (len(names), -1)).mean(dim=1) - means).abs().max()
    print(f"{plain_wall / wall:.1f}× by wall time, {plain_cpu / cpu:.1f}× by CPU time")
    print(f"largest difference {difference:.0e}")


def run_whole_command(count: int) -> None:
    """Time and peak memory of `copt-embed`, start-up included, for three-word class names."""
    sizes, colours = (
        "small large old new wet dry broken distant near tall low narrow",
        "red green blue white black",
    )
    words = itertools.product(sizes.split(), colours.split(), CITYSCAPES.names)
    names = [" ".join(name) for name in words]
    with TemporaryDirectory() as folder:
        Path(folder, "classes.txt").write_text("\n".join(names[i * len(names) // count] for i in range(count)))
        generate = [BIN / "copt-prompts", "generate", "--domains", "synthetic", "real", "--source", "paper"]
        subprocess.run(generate, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        start = time.perf_counter()
        command = [BIN / "copt-embed", "--classes", "classes.txt"]
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("copt-embed failed")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"{count:5} classes, whole command {wall:6.1f} s wall {cpu:6.1f} s CPU {peak:5.2f} GB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, nargs="*", default=[2, 100, 1000], help="2 to 1,000 each")
    # A child's peak memory starts from its parent's, so these come before any model is loaded here.
    for classes in parser.parse_args().classes:
        run_whole_command(classes)
    compare_with_encode_text()
