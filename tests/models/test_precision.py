"""`true_float32` under the settings that a caller may have made. They get a process of their own."""

import subprocess
import sys

SCRIPT = """
import torch
from copt_uda.precision import readable_tf32_flag, true_float32

b = torch.backends
products = [b.cudnn.conv, b.cuda.matmul, b.mkldnn.conv, b.mkldnn.matmul]
b.cudnn.benchmark, b.cudnn.deterministic, b.cudnn.enabled = True, True, False
for setting in [
    "pass",
    "assert b.cudnn.allow_tf32",
    "b.fp32_precision = 'tf32'",
    "b.fp32_precision = 'ieee'; assert b.cudnn.conv.fp32_precision == 'ieee'",
    "b.fp32_precision = 'bf16'",
    "b.cudnn.fp32_precision = 'tf32'",
    "b.cudnn.conv.fp32_precision = 'ieee'",
    "b.cudnn.allow_tf32 = True",
    "torch.set_float32_matmul_precision('medium')",
]:
    exec(setting)
    before = [part.fp32_precision for part in (b, b.cudnn, *products)]
    with true_float32():
        assert {part.fp32_precision for part in products} == {"ieee"}, setting
        assert b.cudnn.benchmark and b.cudnn.deterministic and not b.cudnn.enabled
    with readable_tf32_flag():
        assert b.cudnn.allow_tf32
    assert [part.fp32_precision for part in (b, b.cudnn, *products)] == before, setting
"""


def test_true_float32_holds_and_leaves_the_callers_settings_as_they_were():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
