"""`copt-prompts generate` against a mock server on loopback."""

import json
import signal
import socket
import threading
import time
from base64 import b64encode
from pathlib import Path

import pandas as pd
import pytest
from commands import call, ok, refused, start

GENERATE = "copt-prompts generate --domains"


def tables():
    return sorted(Path().rglob("*.parquet"))


def everything_written():
    texts = [path.read_text() for path in Path().rglob("*.json")]
    return "".join([*texts, *map(str, Path().rglob("*")), *(pd.read_parquet(t).to_csv() for t in tables())])


def error(status, message, **fields):
    return status, {"error": {"message": message, **fields}}


def test_the_papers_question_is_asked_with_a_schema_and_nothing_else(llm):
    ok(f"{GENERATE} MRI")
    (request,) = llm.requests
    assert set(request) == {"model", "messages", "response_format"}
    assert request["response_format"]["json_schema"]["strict"]
    assert llm.paths == ["/v1/chat/completions"]
    assert llm.headers[0]["Authorization"] == f"Bearer {llm.key}"
    row = pd.read_parquet(tables()[0]).iloc[0]
    assert (row["domain"], row["attribute"], row["source"]) == ("mri", "MRI tint", request["model"])
    assert row["question"] == "What makes a MRI image look MRI?"
    assert request["messages"][0]["content"].startswith(row["question"])
    assert json.loads(row["reply"]) == {"attributes": ["MRI tint", "low contrast"]}


def test_settings_are_sent_when_given_and_a_local_server_needs_no_key(llm, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    ok(f"{GENERATE} thermal --model m --temperature 0 --seed 7 --max-tokens 99")
    assert llm.requests[0].items() >= {"model": "m", "temperature": 0, "seed": 7, "max_tokens": 99}.items()


def test_source_paper_asks_nothing_even_with_a_key(llm):
    ok(f"{GENERATE} real --source paper")
    assert llm.requests == []


@pytest.mark.parametrize(
    "rejection",
    [
        error(400, "This response_format type is unavailable now"),
        (422, {"detail": "Unexpected fields"}),
        error(501, "json_schema is not supported"),
        error(500, "Failed to parse input"),
    ],
)
def test_a_server_that_rejects_the_schema_is_asked_without_it(llm, rejection):
    prose = llm.says("Sure:\n1. **Haze**: Far things fade.\n2. **Blue Tint**: Red is lost.")
    llm.respond = lambda _, request: rejection if "response_format" in request else prose
    ok(f"{GENERATE} underwater")
    assert list(pd.read_parquet(tables()[0])["attribute"]) == ["haze", "blue tint"]


ANSWER = '{"attributes": ["from the reasoning", "tint"]}'


@pytest.mark.parametrize(
    "reply",
    [
        {"content": "", "reasoning": ANSWER},
        {"content": None, "reasoning_content": ANSWER},
        {"content": "!!!!!!!!"},
        {"content": '{"attributes": ["...", "..."]}'},
        {"content": '{"attributes":' + "\n\t " * 500, "finish_reason": "length"},
    ],
)
def test_a_reply_that_the_schema_spoils_is_asked_for_once_without_it(llm, reply):
    llm.respond = lambda _, request: llm.says(**reply) if "response_format" in request else llm.says("- haze\n- tint")
    ok(f"{GENERATE} underwater")
    ok(f"{GENERATE} underwater")
    assert ["response_format" in request for request in llm.requests] == [True, False]
    assert list(pd.read_parquet(tables()[0])["attribute"]) == ["haze", "tint"]


def test_a_whole_answer_that_is_always_filed_under_reasoning_is_used(llm):
    llm.respond = lambda *_: llm.says("", reasoning_content=ANSWER)
    ok(f"{GENERATE} underwater")
    assert list(pd.read_parquet(tables()[0])["attribute"]) == ["from the reasoning", "tint"]


@pytest.mark.parametrize("can_stop_reasoning", [True, False])
def test_a_temperature_turns_reasoning_off_where_the_model_demands_it(llm, can_stop_reasoning):
    def respond(domain, request):
        if request.get("reasoning_effort") != "none":
            return error(400, "Only the default (1) is supported", param="temperature", code="unsupported_value")
        return llm.answer(domain, request) if can_stop_reasoning else error(400, "No", param="reasoning_effort")

    llm.respond = respond
    result = call(f"{GENERATE} thermal --temperature 0.2")
    assert [request["temperature"] for request in llm.requests] == [0.2, 0.2]
    assert len(tables()) == can_stop_reasoning
    assert ("answered without reasoning" if can_stop_reasoning else "leave out --temperature") in result.err


def test_without_a_model_name_the_table_credits_the_model_that_answered(llm):
    llm.respond = lambda *asked: (200, {**llm.answer(*asked)[1], "model": "small.gguf"})
    assert "gpt" not in ok(f"{GENERATE} thermal").text
    assert set(pd.read_parquet(tables()[0])["source"]) == {"small.gguf"}


def test_another_temperature_or_seed_gets_its_own_answer(llm):
    for options in ["", "--seed 1", "--seed 2", "--temperature 0", "--seed 1 --max-tokens 500", ""]:
        ok(f"{GENERATE} thermal {options}")
    assert len(llm.requests) == 4


def test_content_in_parts_is_read_without_its_reasoning(llm):
    parts = [{"type": "thinking", "thinking": ["- a\n- b"]}, {"type": "text", "text": "- haze\n- tint"}]
    llm.respond = lambda *_: llm.says(parts)
    ok(f"{GENERATE} underwater")
    assert list(pd.read_parquet(tables()[0])["attribute"]) == ["haze", "tint"]


def test_domains_are_asked_at_once_and_keep_their_order(llm):
    together = threading.Barrier(3, timeout=10)
    llm.respond = lambda *asked: (together.wait(), llm.answer(*asked))[1]
    ok(f"{GENERATE} thermal aerial underwater")
    assert list(pd.read_parquet(tables()[0])["domain"].unique()) == ["thermal", "aerial", "underwater"]


FAILURES = {
    "quota": (lambda m: error(429, f"No credit on {m.key}", type="insufficient_quota"), "billing", 3),
    "rate limit": (lambda m: error(429, "Slow down", type="requests"), "rate limit", 3),
    "500": (lambda m: error(500, "It broke"), "It broke", 6),
    "too slow": (lambda m: (time.sleep(1), m.says("late"))[1], "timed out", 6),
    "400": (lambda m: error(400, "No such temperature", param="temperature"), "No such temperature", 1),
    "400 with detail": (lambda m: (400, {"detail": "Server is pinned to x"}), "Server is pinned to x", 2),
    "401": (lambda m: error(401, f"Incorrect key {m.key}, sk-test***d863"), "Check OPENAI_API_KEY", 1),
    "null content": (lambda m: m.says(None), "reply is empty", 2),
    "refusal": (lambda m: m.says(None, refusal="Not allowed"), 'refused: "Not allowed"', 2),
    "length": (lambda m: m.says("- haze\n- tint\n- gl", "length"), "cut off", 2),
    "content filter": (lambda m: m.says("- haze\n- tint", "content_filter"), "content filter", 2),
    "prose": (lambda m: m.says(f"It is hazy, says {m.key}."), "no usable list", 2),
    "refusal in prose": (lambda m: m.says("I'm sorry, I can't help with that."), "can't help with that", 2),
    "html": (lambda m: (200, f"<html>{m.key}</html>"), "HTML page", 2),
    "error object": (lambda m: error(200, f"Overloaded {m.key}"), "Overloaded", 2),
    "long response": (lambda m: m.says("x" * 1_000_000), "1,000,000 bytes", 2),
    "long reply": (lambda m: m.says("- haze\n" * 10_000), "50,000 characters", 2),
    "long list": (lambda m: m.says("".join(f"- tint {n}\n" for n in range(201))), "200 attributes", 2),
    "endless whitespace": (lambda m: m.says(" \n" * 500, "length"), "empty. Check the server's chat template", 2),
    "only reasoning": (lambda m: m.says("", reasoning="- draft\n- more"), "Turn reasoning off in the server", 2),
    "endless reasoning": (lambda m: m.says("", "length", reasoning="Hm"), "Raise the server's context", 2),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_names_the_domain_and_cause_and_writes_no_table(llm, name):
    response, cause, requests = FAILURES[name]
    llm.respond = lambda *_: response(llm)
    result = call(f"{GENERATE} foggy --timeout {0.3 if name == 'too slow' else 20}")
    assert result.code == 1
    assert cause in result.err.partition("  foggy: ")[2]
    assert len(llm.requests) == requests
    assert tables() == []
    assert "d863" not in result.text + everything_written()


def test_a_server_that_is_not_running():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        assert "foggy: cannot connect" in refused(f"{GENERATE} foggy --base-url {url}")


@pytest.mark.parametrize(
    "url", ["127.0.0.1:9/v1", "http://127.0.0.1:port/v1", "http://127.0.0.1:9/hunter2@127.0.0.1:9/v1"]
)
def test_a_malformed_base_url_is_refused_without_being_printed(url):
    message = refused(f"{GENERATE} foggy --base-url {url}")
    assert "should look like" in message
    assert url not in message


def test_a_broken_key_is_refused_without_being_printed(llm, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-one\nsecret-two")
    message = refused(f"{GENERATE} foggy")
    assert "line break" in message
    assert "secret" not in message


def test_echoed_credentials_reach_no_file_or_log(llm, monkeypatch):
    monkeypatch.setenv("OPENAI_LOG", "debug")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: header-secret")
    secrets = [llm.key, "pass/word1", "query-secret", "header-secret", b64encode(b"me:pass/word1").decode()]
    listed = llm.says("".join(f"- {text}\n" for text in ["haze", "tint", *secrets]))
    llm.respond = lambda domain, _: listed if domain == "foggy" else error(403, " ".join(secrets))
    url = llm.url.replace("//", "//me:pass%2Fword1@") + "?token=query-secret"
    logged = start(f"{GENERATE} foggy rainy --base-url {url}").communicate(timeout=60)[0]
    assert "rainy: the server answered HTTP 403" in logged
    logged += ok(f"{GENERATE} foggy --base-url {url}").text
    assert set(llm.paths) == {"/v1/chat/completions?token=query-secret"}
    assert list(pd.read_parquet(tables()[0])["attribute"]) == ["haze", "tint"]
    assert [secret for secret in [*secrets, "pass%2Fword1"] if secret in logged + everything_written()] == []


def test_a_placeholder_key_does_not_spoil_attributes(llm, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "empty")
    llm.respond = lambda *_: llm.says("- empty streets\n- haze")
    ok(f"{GENERATE} foggy")
    assert list(pd.read_parquet(tables()[0])["attribute"]) == ["empty streets", "haze"]


@pytest.mark.parametrize("failure", ["500", "prose"])
def test_a_rerun_asks_only_for_the_domain_that_failed(llm, failure):
    llm.respond = lambda domain, r: FAILURES[failure][0](llm) if domain == "aerial" else llm.answer(domain, r)
    assert "thermal are saved" in refused(f"{GENERATE} aerial thermal")
    llm.respond, llm.asked[:] = llm.answer, []
    ok(f"{GENERATE} aerial thermal")
    assert llm.asked == ["aerial"]
    assert len(pd.read_parquet(tables()[0])) == 4


def test_a_question_is_asked_again_only_for_another_model_or_server_or_on_request(llm):
    ok(f"{GENERATE} x-ray")
    assert "saved answers" in ok(f"{GENERATE} XRay --base-url {llm.url}/").err
    assert (len(llm.asked), len(tables())) == (1, 1)
    ok(f"{GENERATE} x-ray --model other")
    ok(f"{GENERATE} x-ray --base-url {llm.url}/other")
    llm.respond = lambda *_: llm.says("- grey\n- bones")
    ok(f"{GENERATE} x-ray --refresh")
    ok(f"{GENERATE} x-ray")
    assert len(llm.asked) == len(list(Path("data/attributes/answers").rglob("*.json"))) == 4
    assert list(pd.read_parquet(tables()[-1])["attribute"]) == ["grey", "bones"]


def test_a_damaged_saved_answer_is_asked_again(llm):
    ok(f"{GENERATE} thermal")
    next(Path().rglob("*.json")).write_text("{")
    assert "is damaged" in ok(f"{GENERATE} thermal").err
    assert len(llm.asked) == 2


def test_an_interrupt_stops_at_once_and_keeps_finished_answers(llm):
    release = threading.Event()
    llm.respond = lambda domain, r: (domain == "thermal" or release.wait(60), llm.answer(domain, r))[1]
    process = start(f"{GENERATE} aerial thermal", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while process.poll() is None and not (len(llm.asked) == 2 and list(Path().rglob("v1.json"))):
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=10)[0]
    release.set()
    ok(f"{GENERATE} aerial thermal")
    assert sorted(llm.asked) == ["aerial", "aerial", "thermal"]
