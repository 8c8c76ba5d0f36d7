"""One question to a Chat Completions server, and what can go wrong with it."""

import json
import re
from dataclasses import dataclass
from typing import Any

import openai
from pydantic import BaseModel, Field

from copt_uda.errors import UserError

from .client import new_client
from .server import Server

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
            "properties": {"attributes": {"type": "array", "items": {"type": "string"}}},
            "required": ["attributes"],
            "additionalProperties": False,
        },
    },
}


class _Part(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    """What is used of a response. The client checks none of it, and returns even a web page."""

    choices: list[_Choice] = Field(min_length=1)


@dataclass(frozen=True)
class Settings:
    model: str
    timeout: float
    temperature: float | None = None
    seed: int | None = None
    max_tokens: int | None = None


@dataclass(frozen=True)
class Reply:
    text: str
    problem: str | None
    """Why the server itself says that this is not a whole answer."""


class Chat:
    def __init__(self, server: Server, settings: Settings) -> None:
        self.server, self.settings = server, settings
        self._client = new_client(server, settings.timeout)

    def ask(self, question: str) -> Reply:
        """Ask for structured output, and once more without if the server rejects that."""
        try:
            try:
                body = self._post(question, response_format=RESPONSE_FORMAT)
            except openai.APIStatusError as error:
                if not _may_reject_format(error):
                    raise
                body = self._post(question)
        except openai.APIError as error:
            raise UserError(self._explain(error)) from None
        return self._reply(body)

    def _post(self, question: str, **options: Any) -> bytes:
        # OpenAI's reasoning models refuse `max_tokens`; Ollama ignores `max_completion_tokens`.
        length = "max_completion_tokens" if self.server.is_openai else "max_tokens"
        settings = self.settings
        chosen = {"temperature": settings.temperature, "seed": settings.seed, length: settings.max_tokens}
        options |= {name: value for name, value in chosen.items() if value is not None}
        return self._client.chat.completions.with_raw_response.create(
            model=settings.model,
            messages=[{"role": "user", "content": f"{question}\n\n{INSTRUCTION}"}],
            **options,
        ).content

    def _reply(self, body: bytes) -> Reply:
        if len(body) > MAX_RESPONSE_BYTES:
            raise UserError(f"the response is over the limit of {MAX_RESPONSE_BYTES:,} bytes. Try another --model.")
        try:
            choice = _Completion.model_validate_json(body).choices[0]
        except ValueError:
            text = body.decode(errors="replace")
            kind = "an HTML page" if text.lstrip().startswith("<") else self.server.quoted(text)
            raise UserError(
                f"the server sent {kind}, not a chat completion. Check the base URL (usually .../v1)."
            ) from None
        content = choice.message.content or ""
        text = content if isinstance(content, str) else "".join(p.text for p in content if p.type == "text")
        problem = None
        if choice.message.refusal:
            problem = f"the model refused: {self.server.quoted(choice.message.refusal)}. Reword the domain."
        elif choice.finish_reason == "content_filter":
            problem = "the server's content filter stopped the reply. Reword the domain."
        elif choice.finish_reason == "length":
            problem = "no usable list, as the reply was cut off at the length limit. Raise --max-tokens."
        elif not text.strip():
            problem = "the reply is empty. Try again, or try another --model."
        return Reply(self.server.redact(text), problem)

    def _explain(self, error: openai.APIError) -> str:
        if isinstance(error, openai.APITimeoutError):
            return f"timed out after {self.settings.timeout:g} s. Check the server, or raise --timeout."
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
            place = self.server.quoted(error.response.headers.get("location", "").partition("?")[0])
            fix = f"It redirects to {place}, which is not followed. If you trust that address, make it the base URL."
        elif status >= 500:
            fix = "That is a server error: try again later."
        else:
            fix = "Check --model, the base URL (usually .../v1) and any sampling settings."
        return f"the server answered HTTP {status}: {self.server.quoted(_reason(error))}. {fix}"


def _reason(error: openai.APIStatusError) -> str:
    """The server's own words, which `str(error)` leaves out unless the body has OpenAI's shape."""
    body = error.body
    if isinstance(body, dict):
        body = body.get("message") or body.get("detail") or body
    return body if isinstance(body, str) else json.dumps(body) if body else "no reason given"


def _may_reject_format(error: openai.APIStatusError) -> bool:
    if re.search("response.format|json.schema|structured|grammar", _reason(error), re.IGNORECASE):
        return True
    return error.status_code in (400, 422) and (error.param or "response_format").startswith("response_format")
