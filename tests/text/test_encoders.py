"""The three kinds of encoder, each against a plain use of its library."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import open_clip
import pytest
import torch
from commands import GOLDEN, ok, refused
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoTokenizer

from copt_uda import CoPTLoss, load_embeddings
from copt_uda.classes import CITYSCAPES
from copt_uda.embed.clip import ClipEncoder

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAMES = ["car", "traffic light"]
ATTRIBUTES = ["haze", "grain", "soft, diffused light from far away"]
PROMPTS = [f"{name} with {attribute}" for name in NAMES for attribute in ATTRIBUTES]


@pytest.fixture
def small():
    """The start of a command that encodes PROMPTS."""
    Path("classes.txt").write_text("\n".join(NAMES))
    Path("mine.csv").write_text("domain;attribute\n" + "".join(f"foggy;{text}\n" for text in ATTRIBUTES))
    return "copt-embed --classes classes.txt --attributes mine.csv"


def embedded(line):
    return load_embeddings(ok(line).out.split()[-1])


def assert_class_means(artifact, vectors, atol):
    torch.testing.assert_close(artifact.embeddings, vectors.unflatten(0, (2, 3)).mean(1), atol=atol, rtol=0)


@pytest.mark.parametrize("domains", load_file(GOLDEN / "text-clip.safetensors"))
def test_clip_matches_the_golden_embeddings(domains):
    """All the classes for one pair of domains; for the others, which differ only in their attributes, three."""
    golden = load_file(GOLDEN / "text-clip.safetensors")[domains]
    ok(f"copt-prompts generate --domains {domains.replace('+', ' ')}")
    names, option = CITYSCAPES.names, ""
    if domains != "synthetic+real":
        names, golden, option = names[::7], golden[::7], "--classes three.txt"
        Path("three.txt").write_text("\n".join(names))
    artifact = embedded(f"copt-embed --encoder clip {option}")
    assert (artifact.classes, artifact.domains) == (names, tuple(domains.split("+")))
    torch.testing.assert_close(artifact.embeddings, golden, atol=1e-4, rtol=0)


@pytest.mark.parametrize("typed", ["ViT-B-32", "ViT-B/32", "vit-b-32:openai", "ViT-B-32-quickgelu/openai"])
def test_openai_weights_always_get_their_own_activation(typed):
    assert ClipEncoder(typed).model == "ViT-B-32-quickgelu:openai"


def clip_folder(**text):
    text = {"context_length": 20, "width": 16, "heads": 2, "layers": 1, **text}
    vision = {"image_size": 16, "patch_size": 8, "layers": 1, "width": 16, "head_width": 8}
    config = {"embed_dim": 12, "vision_cfg": vision, "text_cfg": text}
    Path("clip").mkdir()
    Path("clip/open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    torch.manual_seed(0)
    model = open_clip.CLIP(**config).eval()
    save_file(model.state_dict(), "clip/open_clip_model.safetensors")
    return model


@pytest.mark.parametrize("text", [{}, {"no_causal_mask": True}, {"pool_type": "last"}], ids=str)
def test_other_open_clip_towers_equal_encode_text(small, text):
    with torch.no_grad():
        expected = clip_folder(**text).encode_text(open_clip.tokenize(PROMPTS, context_length=20))
    artifact = embedded(f"{small} --model clip")
    assert_class_means(artifact, expected, atol=1e-5)
    assert embedded(f"{small} --model {artifact.model} --out again.pt").content_hash == artifact.content_hash


def test_a_clip_prompt_may_fill_the_context_but_not_pass_it(small):
    clip_folder(context_length=77)
    ok(f"{small} --model clip --template '<class>{' fog' * 73}'")
    assert "78 tokens" in refused(f"{small} --template '<class>{' fog' * 74}'")


def test_a_clip_folder_without_weights_is_refused(small):
    clip_folder()
    Path("clip/open_clip_model.safetensors").unlink()
    assert "Cannot load the model" in refused(f"{small} --model clip")


@torch.no_grad()
def one_by_one(folder, *, skip):
    """Each prompt's mean hidden state after its first `skip` tokens, with no batch and no padding."""
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    states = (model(**tokenizer(prompt, return_tensors="pt")).last_hidden_state[0] for prompt in PROMPTS)
    return torch.stack([state[skip:].float().mean(0) for state in states])


def check_pooling(command, folder, *, skip):
    expected = one_by_one(folder, skip=skip)
    for side, batch_size in [("left", 64), ("right", 64), ("left", 1)]:
        AutoTokenizer.from_pretrained(folder, padding_side=side).save_pretrained(folder)
        artifact = embedded(f"{command} --encoder mistral --model {folder} --batch-size {batch_size}")
        assert_class_means(artifact, expected, atol=1e-4)


def test_mistral_pooling_leaves_out_bos_and_padding(small, tiny_mistral):
    tokenizer = AutoTokenizer.from_pretrained(tiny_mistral)
    assert tokenizer.pad_token is None
    assert tokenizer("car")["input_ids"][0] == tokenizer.bos_token_id
    check_pooling(small, shutil.copytree(tiny_mistral, "mistral"), skip=1)


def test_pooling_on_real_weights_keeps_the_first_token(small):
    AutoModel.from_pretrained(SMOL, dtype=torch.float32, num_hidden_layers=3).save_pretrained("smol")
    AutoTokenizer.from_pretrained(SMOL).save_pretrained("smol")
    check_pooling(small, "smol", skip=0)


def test_a_bfloat16_checkpoint_runs_in_bfloat16_and_is_pooled_in_float32(small):
    line = f"{small} --encoder mistral --model {SMOL}"
    assert_class_means(embedded(f"{line} --batch-size 1"), one_by_one(SMOL, skip=0), atol=1e-5)
    assert embedded(f"{line} --out a.pt").content_hash == embedded(f"{line} --out b.pt").content_hash


def test_a_checkpoint_with_weights_missing_is_refused(small, tiny_mistral):
    weights = Path(shutil.copytree(tiny_mistral, "mistral")) / "model.safetensors"
    save_file({key: value for key, value in load_file(weights).items() if ".1.mlp" not in key}, weights)
    assert "would be random" in refused(f"{small} --encoder mistral --model mistral")


def test_sentence_encoder_equals_its_library(small):
    artifact = embedded(f"{small} --encoder sentence")
    expected = SentenceTransformer(artifact.model, device="cpu").encode(PROMPTS, convert_to_tensor=True)
    assert_class_means(artifact, expected, atol=1e-5)


@pytest.mark.parametrize(("encoder", "width"), [("sentence", 384), ("mistral --model {}", 24)])
def test_the_loss_falls_with_an_artifact_of_any_width(small, tiny_mistral, encoder, width):
    text = embedded(f"{small} --encoder {encoder.format(tiny_mistral)}").embeddings
    assert text.shape == (2, width)
    loss_fn, labels = CoPTLoss(text, feature_dim=32, decay=0), torch.tensor([[[0, 1], [1, 0]]])
    features = torch.randn(1, 32, 2, 2, generator=torch.Generator().manual_seed(0), requires_grad=True)
    before = loss_fn(features, labels)
    before.backward()
    assert loss_fn(features - features.grad, labels) < before


def test_long_prompts_are_refused_by_the_other_encoders(small, tiny_mistral):
    long = f"{small} --template '<class>{' a' * 300}'"
    assert "takes 256" in refused(f"{long} --encoder sentence")
    assert "takes 100" in refused(f"{long} --encoder mistral --model {tiny_mistral}")
    assert not Path("artifacts").exists()


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A model hub on loopback, on which Mistral is gated and nothing else exists."""

    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            gated = "mistralai/Mistral-7B-v0.1" in self.path
            self.send_response(401 if gated else 404)
            self.send_header("X-Error-Code", "GatedRepo" if gated else "RepoNotFound")
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        files = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", url)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        yield paths
        server.shutdown()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--encoder mistral", "mistralai/Mistral-7B-v0.1: You are trying to access a gated repo"),
        ("--encoder mistral --model nobody/nothing", "Cannot load the model nobody/nothing"),
        ("--encoder mistral --model .", "Cannot load the model ."),
        ("--encoder sentence --model nobody/nothing", "Cannot load the model nobody/nothing"),
        ("--model hf-hub:nobody/nothing", "Cannot load the model hf-hub:nobody/nothing"),
        ("--model ViT-B-33", "the nearest is ViT-B-32"),
        ("--model ViT-B-32:nothing", "laion2b_s34b_b79k"),
    ],
)
def test_a_gated_or_missing_model(small, hub, arguments, cause):
    assert cause in refused(f"{small} {arguments}")
    assert bool(hub) == ("/" in cause)
    assert not Path("artifacts").exists()
