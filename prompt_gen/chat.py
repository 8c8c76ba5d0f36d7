"""One question to a Chat Completions server, and what can go wrong with it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import openai
from pydantic import BaseModel, Field

from copt_uda.errors import UserError
from copt_uda.text.phrases import CONTROL

from .client import new_client
from .server import DEFAULT_MODEL, Server

MAX_RESPONSE_BYTES = 1_000_000
INSTRUCTION = (
    "List about 15 different visual attributes, each a short phrase of two to six words with no explanation. "
    'Reply in JSON: {"attributes": ["...", "..."]}'
)
RESPONSE_FORMAT = {
    "type": "json_schema",
    "json_schema": {
        "name": "attributes",
        "strict": True,
        "schema": {
            "type": "object",
            # Without a limit, a small model may repeat itself until its context is full.
            "properties": {"attributes": {"type": "array", "items": {"type": "string"}, "maxItems": 30}},
            "required": ["attributes"],
            "additionalProperties": False,
        },
    },
}
_ONLY_THE_ANSWER = re.compile(r'\{\s*"attributes"\s*:[^{}]*\}')
"""Some servers file a whole answer under reasoning. Other reasoning is never read, as its lists are drafts."""


class _ContentPart(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None

    @property
    def text(self) -> str:
        content = self.content or ""
        return content if isinstance(content, str) else "".join(p.text for p in content if p.type == "text")

    @property
    def reasoning_text(self) -> str:
        return str(self.reasoning_content or self.reasoning or "").strip()


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    """What is used of a response. The client checks none of it, and returns even a web page."""

    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None


@dataclass(frozen=True)
class ChatSettings:
    model: str | None
    """None asks for OpenAI's default, and a server with one model answers with that."""
    timeout: float
    temperature: float | None = None
    seed: int | None = None
    max_tokens: int | None = None


@dataclass(frozen=True)
class Reply:
    text: str
    problem: str | None
    """Why the response itself shows that this is not a whole answer."""
    model: str = ""


class Chat:
    def __init__(self, server: Server, settings: ChatSettings) -> None:
        self.server, self.settings = server, settings
        self.model = settings.model or DEFAULT_MODEL
        self.reasoning_turned_off = False
        self._client = new_client(server, settings.timeout)

    def replies(self, question: str) -> Iterator[Reply]:
        """The reply under a JSON schema, unless the server fails at that; then, if wanted, the reply without one."""
        for options in ({"response_format": RESPONSE_FORMAT}, {}):
            try:
                body = self._ask(question, options)
            except openai.APIError as error:
                if not (options and _may_be_caused_by_schema(error)):
                    raise UserError(self._explain(error)) from None
            else:
                yield self._reply(body, last_try=not options)

    def _ask(self, question: str, options: dict[str, Any]) -> bytes:
        try:
            return self._post(question, **options)
        except openai.APIStatusError as error:
            if not self._rejects_temperature(error):
                raise
            try:  # OpenAI's reasoning models take a temperature only with their reasoning off
                body = self._post(question, reasoning_effort="none", **options)
            except openai.APIStatusError as second:
                raise (error if re.search("reasoning", _blamed_parameter(second)) else second) from None
        self.reasoning_turned_off = True
        return body

    def _post(self, question: str, **options: Any) -> bytes:
        # OpenAI's reasoning models refuse `max_tokens`; Ollama ignores `max_completion_tokens`.
        length_key = "max_completion_tokens" if self.server.is_openai else "max_tokens"
        settings = self.settings
        chosen = {"temperature": settings.temperature, "seed": settings.seed, length_key: settings.max_tokens}
        options |= {name: value for name, value in chosen.items() if value is not None}
        return self._client.chat.completions.with_raw_response.create(
            model=self.model, messages=[{"role": "user", "content": f"{question}\n\n{INSTRUCTION}"}], **options
        ).content

    def _reply(self, body: bytes, last_try: bool) -> Reply:
        if len(body) > MAX_RESPONSE_BYTES:
            return Reply("", f"the response is over the limit of {MAX_RESPONSE_BYTES:,} bytes. Try another --model.")
        try:
            completion = _Completion.model_validate_json(body)
        except ValueError:
            text = body.decode(errors="replace")
            kind = "an HTML page" if text.lstrip().startswith("<") else self.server.quoted(text)
            return Reply("", f"the server sent {kind}, not a chat completion. Check the base URL (usually .../v1).")
        choice = completion.choices[0]
        text = choice.message.text
        if last_try and not text.strip() and _ONLY_THE_ANSWER.fullmatch(choice.message.reasoning_text):
            text = choice.message.reasoning_text
        served = None if self.settings.model or self.server.is_openai else completion.model
        model = CONTROL.sub("", self.server.redact(served or self.model))
        return Reply(self.server.redact(text), self._problem(choice, text), model)

    def _problem(self, choice: _Choice, text: str) -> str | None:
        reasoning = choice.message.reasoning_text
        if choice.message.refusal:
            return f"the model refused: {self.server.quoted(choice.message.refusal)}. Reword the domain."
        if choice.finish_reason == "content_filter":
            return "the server's content filter stopped the reply. Reword the domain."
        if choice.finish_reason == "length" and (text.strip() or reasoning):
            fix = "Raise --max-tokens" if self.settings.max_tokens else "Raise the server's context or reply length"
            return (
                f"no usable list, as the {'reply' if text.strip() else 'reasoning'} was cut off at the length limit. "
                f"{fix}, or try another --model if this one repeats itself."
            )
        if text.strip():
            return None
        if reasoning:
            return "the reply is empty but for its reasoning. Turn reasoning off in the server, or try another --model."
        return "the reply is empty. Check the server's chat template, or try another --model."

    def _rejects_temperature(self, error: openai.APIStatusError) -> bool:
        given = self.settings.temperature is not None
        return given and error.status_code in (400, 422) and "temperature" in _blamed_parameter(error)

    def _explain(self, error: openai.APIError) -> str:
        if isinstance(error, openai.APITimeoutError):
            return (
                f"timed out after {self.settings.timeout:g} s. Check the server, and raise --timeout if it is slow, "
                "or set --max-tokens if the model never stops."
            )
        if not isinstance(error, openai.APIStatusError):
            cause = self.server.quoted(str(error.__cause__ or error))
            return f"cannot connect to the server: {cause}. Check that it is running, and the base URL."
        status = error.status_code
        if error.type in ("insufficient_quota", "billing_not_active"):
            fix = "The account has no quota left: check its credit and billing."
        elif status == 429:
            fix = "That is a rate limit: wait, then run the command again."
        elif status in (401, 403):
            fix = self.server.key_advice()
        elif 300 <= status < 400:
            location = self.server.quoted(error.response.headers.get("location", "").partition("?")[0])
            fix = f"It redirects to {location}, which is not followed. If you trust that address, make it the base URL."
        elif status >= 500:
            fix = "That is a server error: try again later."
        elif self._rejects_temperature(error):
            fix = "Turning its reasoning off did not help: leave out --temperature, or try another --model."
        else:
            fix = "Check --model, the base URL (usually .../v1) and any sampling settings."
        return f"the server answered HTTP {status}: {self.server.quoted(_server_message(error))}. {fix}"


def _server_message(error: openai.APIStatusError) -> str:
    """The server's own words, which `str(error)` leaves out unless the body has OpenAI's shape."""
    body = error.body
    if isinstance(body, dict):
        body = body.get("message") or body.get("detail") or body
    return body if isinstance(body, str) else json.dumps(body) if body else "no reason given"


def _blamed_parameter(error: openai.APIStatusError) -> str:
    """The parameter that the server blames, or failing that its words."""
    return str(error.param or _server_message(error)).lower()


def _may_be_caused_by_schema(error: openai.APIError) -> bool:
    """A server may reject a schema, fail at its own output under it, or write whitespace until the time is up."""
    if not isinstance(error, openai.APIStatusError):
        return isinstance(error, openai.APITimeoutError)
    if error.status_code == 500:
        return True
    if re.search("response.format|json.schema|structured|grammar", _server_message(error), re.IGNORECASE):
        return True
    return error.status_code in (400, 422) and (error.param or "response_format").startswith("response_format")
