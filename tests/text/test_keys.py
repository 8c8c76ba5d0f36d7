"""Which server gets which key. Requests go only to mocks on loopback; for other addresses nothing is sent."""

import os

import pytest
from commands import ok, refused

from copt_uda.errors import UserError
from copt_uda.prompt_gen.server import Server

GENERATE = "copt-prompts generate --domains thermal"
VARIABLES = {
    "OPENAI_API_KEY": "sk-for-openai-only",
    "OPENAI_ADMIN_KEY": "sk-admin-private",
    "OPENAI_ORG_ID": "org-private",
    "OPENAI_PROJECT_ID": "proj-private",
    "OPENAI_CUSTOM_HEADERS": "X-Token: header-private\nauthorization: Bearer sk-for-openai-only",
}


@pytest.fixture(autouse=True)
def _exported(monkeypatch):
    for name, value in {**VARIABLES, "MY_KEY": "key-for-the-other"}.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("beside_a_base_url", [False, True])
@pytest.mark.parametrize(("option", "key"), [("", "unused"), ("--api-key-env MY_KEY", "key-for-the-other")])
def test_another_server_gets_nothing_meant_for_openai(request, other_llm, beside_a_base_url, option, key):
    if beside_a_base_url:
        request.getfixturevalue("llm")
    ok(f"{GENERATE} --base-url {other_llm.url} {option}")
    (headers,) = other_llm.headers
    assert headers.get_all("Authorization") == [f"Bearer {key}"]
    assert "private" not in str(headers) and "sk-" not in str(headers)
    assert os.environ["OPENAI_ORG_ID"] == "org-private"


def test_the_exported_server_gets_the_variables_and_a_named_key_wins(llm, monkeypatch):
    ok(f"{GENERATE} --api-key-env MY_KEY")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: header-private")
    ok(f"{GENERATE} --refresh --base-url {llm.url}/chat/completions/")
    assert [h.get_all("Authorization") for h in llm.headers] == [["Bearer key-for-the-other"], [f"Bearer {llm.key}"]]
    for headers in llm.headers:
        assert (headers["X-Token"], headers["OpenAI-Organization"]) == ("header-private", "org-private")


@pytest.mark.parametrize(
    ("exported", "url", "gets_key"),
    [
        ("", None, True),
        ("", "https://API.openai.com:443/v1/", True),
        ("", "https://eu.api.openai.com/v1", True),
        ("", "https://api.openai.com.example.org/v1", False),
        ("", "https://api.openai.com@example.org/v1", False),
        ("", "https://example.org/api.openai.com/v1", False),
        ("", "https://api-openai.com/v1", False),
        ("", "https://anyone.openai.azure.com/openai/v1", False),
        ("https://example.org/v1", "https://EXAMPLE.org:443/v1/", True),
        ("https://example.org/v1", "http://example.org/v1", False),
        ("https://example.org/v1", "https://example.org:8443/v1", False),
        ("https://example.org/mine/v1", "https://example.org/theirs/v1", False),
        ("not a URL", "https://example.org/v1", False),
    ],
)
def test_the_choice_of_key(monkeypatch, exported, url, gets_key):
    monkeypatch.setenv("OPENAI_BASE_URL", exported)
    server = Server(url)
    assert (server.key, server.gets_openai_variables) == (VARIABLES["OPENAI_API_KEY"] if gets_key else "", gets_key)


def test_no_key_goes_to_openai_by_mistake():
    with pytest.raises(UserError, match=r"Write https://api\.openai\.com/v1"):
        Server("http://api.openai.com/v1")
    with pytest.raises(UserError, match="Give its address with --base-url"):
        Server(None, "MY_KEY")


def test_the_advice_after_a_401_works(other_llm):
    def respond(*asked):
        given = other_llm.headers[-1]["Authorization"]
        return other_llm.answer(*asked) if given == "Bearer key-for-the-other" else (401, {"error": f"Bad {given}"})

    other_llm.respond = respond
    line = f"{GENERATE} --base-url {other_llm.url}"
    message = refused(line)
    assert "No key was sent" in message and "--api-key-env NAME" in message
    message = refused(f"{line} --api-key-env OPENAI_ADMIN_KEY")
    assert "Check OPENAI_ADMIN_KEY" in message and "private" not in message
    ok(f"{line} --api-key-env MY_KEY")


@pytest.mark.parametrize(("name", "printed"), [("NOT_SET", True), ("gsk_4f9a1c07be52", False), ("", True)])
def test_a_missing_variable_is_refused_and_a_pasted_key_is_not_printed(other_llm, name, printed):
    message = refused(f"{GENERATE} --base-url {other_llm.url} --api-key-env", name)
    assert "not exported" in message and (name in message) == printed
    assert other_llm.requests == []


def test_a_redirect_is_not_followed(llm, other_llm):
    llm.respond, llm.location = lambda *_: (307, ""), f"{other_llm.url}/chat/completions"
    assert f'redirects to "{other_llm.url}' in refused(GENERATE)
    assert other_llm.requests == []


def test_a_proxy_does_not_see_a_local_servers_key(llm, other_llm, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", other_llm.url.removesuffix("/v1"))
    ok(GENERATE)
    assert (len(llm.requests), other_llm.requests) == (1, [])
