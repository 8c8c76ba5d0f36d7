"""Prepare build/gpu-check, with which gpu.sh runs on an x86-64 Linux machine that has PyTorch and no network."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "build/gpu-check"
MISSING = ["imagecodecs", "platformdirs", "pycocotools", "pydantic"]
"""What training needs besides PyTorch's usual companions."""
COPIED = [
    *("pyproject.toml", "benchmarks/gpu*", "benchmarks/*step.py", "benchmarks/workload.py"),
    *("tests/conftest.py", "tests/commands.py", "tests/formulas.py", "tests/samples.py"),
    *("tests/golden/*", "tests/parity/*.py", "tests/training/test_step.py"),
]


def copy_files(folder: Path) -> None:
    for pattern in COPIED:
        for path in ROOT.glob(pattern):
            copy = folder / path.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", metavar="VERSION", help="that machine's Python, such as 3.12")
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help="any others that it lacks")
    arguments = parser.parse_args()
    shutil.rmtree(FOLDER, ignore_errors=True)
    copy_files(FOLDER)

    wheels = FOLDER / "wheels"
    platforms = [f"--platform=manylinux{glibc}_x86_64" for glibc in ("2014", "_2_17", "_2_24", "_2_27", "_2_28")]
    download = ["pip", "download", "--quiet", "--only-binary=:all:", "--python-version", arguments.python, *platforms]
    download += ["--dest", wheels, *MISSING, *arguments.packages]
    # This goes by way of a source archive, so no module of an earlier build gets into the wheel.
    build = ["build", "--quiet", "--quiet", "--no-isolation", "--outdir", wheels, ROOT]
    for command in (download, build):
        if subprocess.run([sys.executable, "-P", "-m", *command]).returncode:
            sys.exit(f"{FOLDER} is incomplete, as {command[0]} failed.")
    for path in [*wheels.glob("numpy-*"), *wheels.glob("*.tar.gz")]:  # the machine's PyTorch keeps its own NumPy
        path.unlink()

    megabytes = sum(path.stat().st_size for path in FOLDER.rglob("*")) / 1e6
    print(f"Wrote {FOLDER}, {megabytes:.1f} MB. Copy it to the machine, and run its benchmarks/gpu.sh there.")


if __name__ == "__main__":
    main()
