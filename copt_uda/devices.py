"""Choosing where to compute, and saying why PyTorch cannot use a machine's NVIDIA card."""

import ctypes
import os
import platform
import re
import subprocess
import warnings
from pathlib import Path

import torch

from .cli import device_name, notice
from .errors import UserError, first_line

PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_DISPLAY = ("0x10de", "0x03")
_OLDEST_DRIVER = {"12": 525, "13": 580}
"""For each major version of CUDA."""
_USE_CPU = "To use the CPU instead, give --device cpu, or to copt-train --set runtime.device=cpu."


def pick_device(name: str | torch.device = "auto", *, for_training: bool = False) -> torch.device:
    """`auto` is CUDA when there is one, otherwise the CPU.

    A card that PyTorch cannot use stops training, which would take another recipe or many times as long.
    Other work has the same result on the CPU, so it goes on there and says why.
    """
    auto = device_name(str(name)) == "auto"
    device = torch.device("cuda" if auto else name)
    if device.type == "cpu":
        return device
    with warnings.catch_warnings(action="ignore"):  # PyTorch's own, about the same faults
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        exists = (device.index or 0) < count
        fault = _missing_kernels(device) if exists else None if count else _unusable_card()
    if fault and (for_training or not auto):
        raise UserError(f"{fault}\n{_USE_CPU}")
    if exists and not fault:
        return device
    fault = fault or (None if count else _card_without_driver())
    if not auto:
        raise UserError(f"There is no {device}: PyTorch finds {count} GPUs. {fault or 'Use cpu or auto.'}")
    if fault:
        notice(f"This runs on the CPU. {fault}")
    return torch.device("cpu")


def keep_freed_memory() -> None:
    """Have glibc keep up to 1 GB of freed memory, for the rest of the process.

    Otherwise it hands each pass's tensors back to the system, which has to clear their pages for the next.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, library = -1, -3, ctypes.CDLL(None)
        library.mallopt(trim_threshold, 2**30)
        for largest in (2**25, 2**28):  # an older glibc refuses the second
            library.mallopt(mmap_threshold, largest)


def _missing_kernels(device: torch.device) -> str | None:
    """Compiled kernels (sm) run on later cards of their generation, and portable ones (compute) on any later card."""
    built = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    major, minor = torch.cuda.get_device_capability(device)
    earlier = [(kind, int(code)) for kind, code in built if int(code) <= 10 * major + minor]
    if not built or any(kind == "compute" or code // 10 == major for kind, code in earlier):
        return None
    return (
        f"PyTorch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)} "
        f"(compute capability {major}.{minor}). {_advice(major + minor / 10)}"
    )


def _unusable_card() -> str | None:
    if _hidden() or not (card := _ask_driver("name")):
        return None
    driver, cuda = _driver(), torch.version.cuda
    if cuda is None:
        cause = "it is a build without CUDA"
    elif driver < (needed := _OLDEST_DRIVER.get(cuda.partition(".")[0], 0)):
        cause = f"its CUDA {cuda} needs NVIDIA driver {needed} or later, and this machine has {driver}"
    else:
        try:
            torch.cuda.init()
        except RuntimeError as error:
            return (
                f"PyTorch cannot start CUDA on the {card}: {first_line(error)}\n"
                "Check CUDA_VISIBLE_DEVICES, and restart the machine if its driver has just been updated."
            )
        return None
    capability = re.match(r"\d+\.\d", _ask_driver("compute_cap"))  # old drivers cannot tell
    advice = _advice(float(capability[0]) if capability else 7.0)
    return f"PyTorch {torch.__version__} cannot use the {card}: {cause}. {advice}"


def _advice(capability: float) -> str:
    if capability < 5:
        return "No PyTorch that copt-uda runs on supports a card this old."
    driver = _driver()
    cuda = "13.0" if capability >= 10 or (capability >= 7.5 and driver >= _OLDEST_DRIVER["13"]) else "12.6"
    needed = _OLDEST_DRIVER[cuda[:2]]
    steps = f"Update the NVIDIA driver to {needed} or later, and install" if 0 < driver < needed else "Install"
    return (
        f"{steps} PyTorch's CUDA {cuda} build, with the command from https://pytorch.org/get-started/locally/ or:\n"
        f"  pip install uv && uv pip install --reinstall-package torch --reinstall-package torchvision "
        f"--torch-backend cu{cuda.replace('.', '')} torch torchvision"
    )


def _card_without_driver() -> str | None:
    """No more than a hint: a container or a cluster's job also sees the cards that it was not given."""
    for device in () if _hidden() else PCI_DEVICES.glob("*"):
        if ((device / "vendor").read_text()[:6], (device / "class").read_text()[:4]) == _NVIDIA_DISPLAY:
            return (
                "This machine has an NVIDIA card, but no driver answers for it. Install NVIDIA's driver, or give "
                "this container or job the card, until nvidia-smi lists it."
            )
    return None


def _hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def _driver() -> int:
    """Its major version, or 0 if that is unknown."""
    major = _ask_driver("driver_version").partition(".")[0]
    return int(major) if major.isdecimal() else 0


def _ask_driver(field: str) -> str:
    """About the first card. The answer is empty if there is none."""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
    return answer.partition("\n")[0].strip()
