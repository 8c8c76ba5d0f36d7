"""The embedding artifact, as the trainer and other programs read it."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from commands import ok, refused

from copt_uda import UserError, load_embeddings
from copt_uda.embeddings import Embeddings, save_embeddings

PATH = Path("saved.pt")
VECTORS = torch.arange(12.0).view(3, 4)


@pytest.fixture
def saved():
    save_embeddings(Embeddings(VECTORS, ("road", "traffic light", "car")), PATH)


def change(**entries):
    torch.save(torch.load(PATH) | entries, PATH)


def test_it_is_a_plain_dict(table, embed):
    ok(embed)
    content = torch.load("artifacts/v1.pt", weights_only=True)
    assert (content["format_version"], content["domains"]) == (1, ["synthetic", "real"])
    assert (content["embeddings"].shape, content["embeddings"].dtype) == ((19, 24), torch.float32)
    assert content["domain_means"]["real"].shape == (19, 24)
    assert len(content["attributes"]["real"]) == 16


def test_rows_are_matched_by_name(saved):
    assert torch.equal(load_embeddings(PATH).rows_for(["Car", "traffic_light"], "x"), VECTORS[[2, 1]])


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_vectors_of_your_own_are_stored_in_float32(dtype):
    save_embeddings(Embeddings(VECTORS.to(dtype).requires_grad_(), ("road", "traffic light", "car")), PATH)
    torch.testing.assert_close(load_embeddings(PATH).embeddings, VECTORS)


def test_missing_classes_are_named_with_a_command_that_adds_them(table, embed):
    ok(f"{embed} --template '<attribute> on a <class>'")
    ok("copt-prompts generate --domains fog")
    Path("my $data.yaml").write_text("classes: [road, coral, diver]")
    before = load_embeddings("artifacts/v1.pt")
    with pytest.raises(UserError, match="coral, diver") as error:
        before.rows_for(["road", "coral", "diver"], "my $data.yaml")
    after = load_embeddings(ok(str(error.value).splitlines()[-1]).out.split()[-1])
    torch.testing.assert_close(after.rows_for(["diver", "road"], "")[1], before.embeddings[0])


class RunsCode:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (PATH.unlink, "no embedding file"),
        (lambda: PATH.write_bytes(PATH.read_bytes()[:500]), "cut short"),
        (lambda: PATH.write_text("hello"), "not an embedding artifact"),
        (lambda: torch.save(VECTORS, PATH), "not a copt-uda embedding artifact"),
        (lambda: torch.save({"format_version": 1, "step": 5}, PATH), "has no embeddings"),
        (lambda: change(classes=RunsCode()), "not an embedding artifact"),
        (lambda: change(format_version=2), "Upgrade copt-uda"),
        (lambda: change(embeddings=VECTORS + 1), "damaged"),
        (lambda: change(embeddings="text"), "damaged"),
        (lambda: change(classes=["car", "traffic light", "road"]), "damaged"),
    ],
)
def test_bad_artifacts_are_refused(saved, damage, cause):
    damage()
    assert cause in refused("copt-embed show saved.pt")
    assert not Path("ran").exists()


def test_loading_needs_none_of_the_text_libraries(saved):
    code = "import sys, copt_uda; copt_uda.load_embeddings('saved.pt'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"openai", "open_clip", "pandas", "transformers"} & set(modules)
