#!/usr/bin/env bash
# Check and time copt-uda on a GPU, with no data and no network. --help lists the parts.
# PYTHON names the interpreter. The default is that of `make venv`, or python3 in a folder from gpu_folder.py.
root="$(dirname "$0")/.."
if [[ -d "$root/wheels" ]]; then
    python="${PYTHON:-python3}"
else
    python="${PYTHON:-$root/.venv/bin/python}"
fi
if ! command -v "$python" > /dev/null; then
    echo "There is no $python. Set PYTHON, run make venv, or use the folder that benchmarks/gpu_folder.py prepares." >&2
    exit 1
fi
exec "$python" "$root/benchmarks/gpu_check.py" "$@"
