#!/usr/bin/env bash
# Check and time the CUDA path in under ten minutes. It needs no data and no network.
# PYTHON names the interpreter (default: that of `make venv`).
set -uo pipefail
cd "$(dirname "$0")/.."
python="${PYTHON:-.venv/bin/python}"
"$python" -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'PyTorch finds no GPU.')" || exit

status=0
part() {
    local limit=$1
    shift
    echo "== $*"
    timeout "$limit" "$python" "$@" || { echo "== FAILED, or over its $limit seconds"; status=1; }
}
part 170 -m pytest -q -rP tests/parity tests/training/test_step.py -k "cuda or gpu"
part 150 benchmarks/step.py --json
part 70 benchmarks/step.py --json --product-only --set runtime.cuda_graph=true
part 70 benchmarks/step.py --json --product-only --set runtime.precision=float16
part 70 benchmarks/step.py --json --product-only --set runtime.activation_checkpointing=true
part 60 benchmarks/step.py --json --product-only --preset own-data-gpu --set teacher.start=0
exit $status
