import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from commands import ok

KEY = "sk-test-4f9a1c07be52d863"


class MockLLM:
    """A Chat Completions server on loopback. Set `respond(domain, request)` to change what it does."""

    key = KEY

    def __init__(self):
        self.requests, self.headers, self.paths, self.asked = [], [], [], []
        self.respond = self.answer
        self.location = ""
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                domain = re.match("What makes a (.+) image look", request["messages"][-1]["content"])[1]
                mock.requests.append(request)
                mock.headers.append(self.headers)
                mock.paths.append(self.path)
                mock.asked.append(domain)
                status, body = mock.respond(domain, request)
                content = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response(status)
                self.send_header("Content-Type", "text/html" if isinstance(body, str) else "application/json")
                self.send_header("Content-Length", str(len(content)))
                self.send_header("Retry-After-Ms", "1")
                self.send_header("Location", mock.location)
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.http.handle_error = lambda *_: None  # a client that timed out has hung up
        self.url = f"http://127.0.0.1:{self.http.server_port}/v1"

    @staticmethod
    def says(content, finish_reason="stop", **message):
        choice = {"message": {"role": "assistant", "content": content, **message}}
        return 200, {"choices": [{**choice, "finish_reason": finish_reason}]}

    def answer(self, domain, _request):
        return self.says(json.dumps({"attributes": [f"{domain} tint", "low contrast"]}))


@contextmanager
def serving():
    mock = MockLLM()
    threading.Thread(target=mock.http.serve_forever, args=(0.01,), daemon=True).start()
    yield mock
    mock.http.shutdown()
    mock.http.server_close()


@pytest.fixture
def llm(monkeypatch):
    """The server that OPENAI_BASE_URL and OPENAI_API_KEY are exported for."""
    with serving() as mock:
        monkeypatch.setenv("OPENAI_BASE_URL", mock.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield mock


@pytest.fixture
def other_llm():
    with serving() as mock:
        yield mock


@pytest.fixture
def table():
    ok("copt-prompts generate --domains synthetic real --source paper")


@pytest.fixture(scope="session")
def tiny_mistral(tmp_path_factory):
    """A folder like Mistral 7B's: a causal LM whose tokenizer adds BOS and has no pad token."""
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import MistralConfig, MistralForCausalLM, PreTrainedTokenizerFast

    vocabulary = ["<unk>", "<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(vocabulary)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    folder = tmp_path_factory.mktemp("mistral")
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, unk_token="<unk>", bos_token="<s>", eos_token="</s>"
    ).save_pretrained(folder)
    config = MistralConfig(
        vocab_size=len(vocabulary),
        hidden_size=24,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=100,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    MistralForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.fixture
def embed(tiny_mistral):
    """The start of a `copt-embed` line that takes a fraction of a second."""
    return f"copt-embed --encoder mistral --model {tiny_mistral}"
