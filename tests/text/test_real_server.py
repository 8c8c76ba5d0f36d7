"""`copt-prompts generate` against `transformers serve` on loopback."""

import http.client
import json
import os
import socket
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import openai
import pandas as pd
import pytest
from commands import BIN, call

from copt_uda.prompt_gen.chat import INSTRUCTION

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_TOKENS = 40


@pytest.fixture
def base_url():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = f"serve {MODEL} --host 127.0.0.1 --port {port} --device cpu --dtype float32"
    environment = {**os.environ, "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with Path("server.log").open("w") as log:
        server = subprocess.Popen([BIN / "transformers", *options.split()], stdout=log, stderr=log, env=environment)
    try:
        deadline = time.monotonic() + 300
        while not healthy(port):
            assert server.poll() is None and time.monotonic() < deadline, Path("server.log").read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def healthy(port):
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def test_the_real_reply_becomes_a_table_or_a_clean_error(base_url):
    generate = f"copt-prompts generate --domains foggy --base-url {base_url} --max-tokens {MAX_TOKENS}"
    result = call(f"{generate} --model {MODEL}")

    # This server is greedy, so the same question gets the same reply.
    question = f"What makes a foggy image look foggy?\n\n{INSTRUCTION}"
    completion = openai.OpenAI(base_url=base_url, api_key="unused").chat.completions.create(
        model=MODEL, messages=[{"role": "user", "content": question}], max_tokens=MAX_TOKENS
    )
    reply = completion.choices[0].message.content
    saved = [json.loads(path.read_text())["reply"] for path in Path("data/attributes/answers").rglob("*.json")]
    assert reply.strip()
    assert saved == [reply] * (1 if result.code == 0 else 2)  # an unusable reply is asked for once more
    if result.code == 0:
        frame = pd.read_parquet("data/attributes/v1.parquet")
        assert set(frame["reply"]) == {reply}
        assert all(text.lower() in reply.lower() for text in frame["attribute"])
    else:
        assert "foggy: no usable list" in result.err
        assert not list(Path().rglob("*.parquet"))

    wrong_model = call(f"{generate} --model another")
    assert "HTTP 400" in wrong_model.err
    assert MODEL in wrong_model.err
