"""Machines with an NVIDIA card, made up: `nvidia-smi` is a script, and PyTorch's answers are replaced."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from commands import refused
from samples import own_data

from copt_uda import devices
from copt_uda.devices import pick_device
from copt_uda.errors import UserError


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def make(driver="580.65", capability=(8, 6), cuda="13.0", starts=False):
        answers = {"name": "Some Card", "driver_version": driver, "compute_cap": "{}.{}".format(*capability)}
        cases = "".join(f"*={field}) echo {answer};; " for field, answer in answers.items())
        Path("nvidia-smi").write_text(f"#!/bin/sh\ncase $1 in {cases}esac" if driver else "#!/bin/sh\nexit 9")
        Path("nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(devices, "PCI_DEVICES", tmp_path / "pci")
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # it counts cards that it cannot start
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_86", "sm_90"])
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Some Card")

    return make


@pytest.mark.parametrize(
    ("facts", "cause", "fix"),
    [
        ({"driver": "550.54.15"}, "needs NVIDIA driver 580 or later, and this machine has 550", "cu126"),
        ({"driver": "470.82"}, "this machine has 470", "Update the NVIDIA driver to 525"),
        ({"driver": "570.1", "capability": (12, 0)}, "this machine has 570", "Update the NVIDIA driver to 580"),
        ({"cuda": None}, "a build without CUDA", "cu130"),
        ({"capability": (6, 1), "starts": True}, "no kernels for the Some Card (compute capability 6.1)", "cu126"),
        ({"capability": (12, 0), "cuda": "12.6", "starts": True}, "no kernels", "cu130"),
        ({"capability": (3, 7), "starts": True}, "no kernels", "a card this old"),
    ],
)
def test_a_card_that_cannot_be_used_is_explained(machine, facts, cause, fix, capsys):
    machine(**facts)
    for name, for_training in (("auto", True), ("cuda", False)):
        with pytest.raises(UserError) as error:
            pick_device(name, for_training=for_training)
        assert cause in str(error.value) and fix in str(error.value)
    assert pick_device("cpu", for_training=True).type == "cpu" and not capsys.readouterr().err
    assert pick_device().type == "cpu" and cause in capsys.readouterr().err


def test_training_does_not_take_the_cpus_recipe_for_want_of_a_driver(machine):
    own_data(images=1)
    machine(driver="550.54")
    assert "cu126" in refused("copt-train --data data.yaml --method mic") and not Path("runs").exists()


def test_a_usable_card_is_taken_and_a_hidden_one_is_left(machine, monkeypatch, capsys):
    machine(capability=(8, 9), starts=True)
    assert pick_device(for_training=True).type == "cuda"
    machine(driver="550.54")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert pick_device(for_training=True).type == "cpu" and not capsys.readouterr().err


def test_a_card_without_a_driver_is_mentioned(machine, capsys):
    machine(driver=None)
    assert pick_device(for_training=True).type == "cpu" and not capsys.readouterr().err
    Path("pci/0").mkdir(parents=True)
    Path("pci/0/vendor").write_text("0x10de\n")
    Path("pci/0/class").write_text("0x030200\n")
    assert pick_device(for_training=True).type == "cpu" and "no driver answers" in capsys.readouterr().err


def test_loader_threads_compute_alone_and_leave_the_others_as_they_were():
    program = """
import torch
from concurrent.futures import ThreadPoolExecutor
from copt_uda.train.data.sampling.prefetch import prefetch
def threads(_):
    torch.ones(10**6).sum()
    return torch.get_num_threads()
torch.set_num_threads(2)
print(*prefetch(threads, range(3), 2), threads(0), *ThreadPoolExecutor().map(threads, [0]))
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["1", "1", "1", "2", "2"]
