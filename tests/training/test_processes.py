import json
import os
import socket
from pathlib import Path

import torch
from commands import ok, refused, start
from samples import DATA_FILE, NAMES, TRAIN, metrics, model_bytes, own_data, results_in_log

from copt_uda import CoPTLoss

RUN = f"{TRAIN} --steps 4 --set log_every=2"


def torchrun(program, arguments, **environment):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = f"torchrun --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    environment |= {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    process = start(f"{launcher} {program} {arguments.removeprefix('copt-train')}", env=os.environ | environment)
    return process.communicate(timeout=240)[0], process.returncode


def test_two_processes_train_one_model_and_resume_exactly():
    own_data()
    watched = Path(__file__).with_name("two_processes.py")
    output, code = torchrun(watched, f"{RUN} --out run", STOP_AT="1")
    assert code and "saved at step 1" in output and not Path("run/source.safetensors").exists()
    assert "processes: was 2, now 1" in refused("copt-train --resume --out run")
    output, code = torchrun(watched, "--resume --out run", STOP_AT="3")
    assert code and "saved at step 3" in output and Path("run/source.safetensors").exists()
    output, code = torchrun(watched, "--resume --out run")
    assert code == 0 and output.count("mIoU") == 1, output

    first, second = (torch.load(f"rank{rank}.pt", weights_only=True) for rank in range(2))
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    assert first["bank"].any() and first["bank"].equal(second["bank"])
    assert not first["source"].equal(second["source"])
    assert first["exchanges"] == 1
    assert json.loads(ok("copt-eval run --json --device cpu").out)["iou"] == metrics("run")["iou"]
    assert len(list(Path("run").glob("events.*"))) == 1

    text, features, labels = first["inputs"]
    CoPTLoss(text, 6)(features.requires_grad_(), labels).backward()
    torch.testing.assert_close(torch.cat([first["gradient"], second["gradient"]]) / 2, features.grad)

    rows = [f"{i % 3}.png,{i},{i},{NAMES[i % 2]},{i + 1}" for i in range(40)]
    Path("points.csv").write_text("\n".join(["image,x,y,class,weight", *rows]))
    Path("data.yaml").write_text(DATA_FILE.replace("val/masks", "points.csv"))
    output, code = torchrun(watched, f"{RUN} --out alone")
    assert code == 0 and metrics("run")["text_weight"] > 0, output
    assert json.loads(ok("copt-eval alone --json --device cpu").out)["iou_interval"] == metrics("alone")["iou_interval"]
    assert model_bytes("alone") == model_bytes("run") and results_in_log("alone") == results_in_log("run")
