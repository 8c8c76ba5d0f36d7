"""An LLM server's address, the credentials that it may have, and keeping those out of everything written."""

import html
import json
import os
import re
from base64 import b64encode
from contextlib import suppress
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from copt_uda.errors import UserError
from copt_uda.text.phrases import CONTROL

OPENAI_URL = "https://api.openai.com/v1"
DEFAULT_MODEL = "gpt-6-luna"
OPENAI_KEY = "OPENAI_API_KEY"
HIDDEN = "[hidden]"
_OPENAI_HOST = re.compile(r"(?:[a-z]{2}\.)?api\.openai\.com\.?")
"""With its regional forms, such as eu.api.openai.com."""
_LOOPBACK = re.compile(r"localhost|127(?:\.\d+){3}|::1")
_MIN_SECRET_LENGTH = 8
"""Secrets below this length, such as the placeholders `x` and `EMPTY`, are also ordinary text."""


class Server:
    def __init__(self, base_url: str | None, key_variable: str | None = None) -> None:
        exported = _environment("OPENAI_BASE_URL")
        typed = (base_url or exported).strip()
        if key_variable is not None and not typed:
            raise UserError("--api-key-env names the key for another server. Give its address with --base-url.")
        if not (url := _parse_url(typed or OPENAI_URL)):
            raise UserError(
                "The base URL (--base-url or OPENAI_BASE_URL) should look like http://localhost:8000/v1, "
                "with any special characters in a password percent-encoded."
            )
        host = str(url.hostname)
        at_openai = bool(_OPENAI_HOST.fullmatch(host))
        if at_openai and url.scheme == "http":
            raise UserError(f"Plain http would expose the key on its way to OpenAI. Write https://{host}/v1.")
        self.url = f"{url.scheme}://{url.netloc}{url.path}"
        self.query = dict(parse_qsl(url.query))
        self.is_openai = at_openai or host.endswith(".openai.azure.com")
        self.is_local = bool(_LOOPBACK.fullmatch(host))
        self.is_encrypted = url.scheme == "https"
        self.gets_openai_variables = at_openai or _endpoint(url) == _endpoint(_parse_url(exported))
        """Whether the OPENAI_* variables (key, organisation, project, headers) are meant for this server."""
        self.key_variable = OPENAI_KEY if key_variable is None and self.gets_openai_variables else key_variable
        self.key = _named_key(key_variable) if key_variable is not None else _environment(self.key_variable or "")
        if at_openai and not self.key:
            raise UserError("No LLM is set. Set OPENAI_API_KEY for OpenAI, or give --base-url for another server.")
        if not re.fullmatch(r"[ -~]*", self.key):
            raise UserError(f"{self.key_variable} holds a line break or a character outside ASCII. Copy it again.")
        self._secrets = _secrets(url, self.key)
        self.identity = f"{url.scheme}://{url.netloc.rpartition('@')[2].lower()}{url.path}"
        """The address without user, password and query, which may change while the server stays the same."""
        self.name = self.redact(self.identity)

    def key_advice(self) -> str:
        """What to do when the server does not let us in."""
        if self.key:
            return f"Check {self.key_variable}."
        withheld = f", as {OPENAI_KEY} goes only to OpenAI or to OPENAI_BASE_URL" if _environment(OPENAI_KEY) else ""
        return f"No key was sent{withheld}. Put this server's key in a variable, and pass --api-key-env NAME."

    def redact(self, text: str, *, even_short: bool = False) -> str:
        """`text` without the credentials, which servers sometimes echo."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= _MIN_SECRET_LENGTH:
                text = text.replace(secret, HIDDEN)
            elif even_short:
                text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text)
        return text

    def quoted(self, text: str) -> str:
        """A server's words for a message: one short line, without even short or half-masked keys."""
        text = re.sub(r"\bsk-[\w*.-]{6,}", HIDDEN, self.redact(text, even_short=True))
        line = CONTROL.sub("", " ".join(text.split()))
        return f'"{line[:300]}..."' if len(line) > 300 else f'"{line}"'


def server_is_set(base_url: str | None) -> bool:
    return bool(base_url or _environment(OPENAI_KEY) or _environment("OPENAI_BASE_URL"))


def _environment(name: str) -> str:
    return os.environ.get(name, "").strip()


def _named_key(name: str) -> str:
    if key := _environment(name):
        return key
    # Anything unlike a variable's usual name may be the key itself, which must not be printed.
    which = name if re.fullmatch(r"[A-Z_]+\d{0,2}", name) else "the variable that it names"
    raise UserError(
        f"--api-key-env takes a variable's name, without $, and {which} is empty or not exported. "
        "Run `export MY_KEY=...`, then pass --api-key-env MY_KEY."
    )


def _parse_url(typed: str) -> SplitResult | None:
    """A base URL's parts, or None if it is not one."""
    with suppress(ValueError):  # also from reading a port that is no number
        url = urlsplit(typed)
        # A password with a bare / ? or # in it would pass as part of the path, and be printed.
        unclear = CONTROL.search(typed) or "\\" in url.netloc or "@" in url.path + url.query or url.fragment
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and not unclear:
            return url._replace(path=url.path.rstrip("/").removesuffix("/chat/completions"))
    return None


def _endpoint(url: SplitResult | None) -> tuple[object, ...] | None:
    """What two spellings of one address share. The path counts, as a gateway may route by it."""
    return url and (url.scheme, url.hostname, url.port or {"http": 80, "https": 443}[url.scheme], url.path)


def _secrets(url: SplitResult, key: str) -> set[str]:
    user, password = unquote(url.username or ""), unquote(url.password or "")
    secrets = [
        key,
        _environment(OPENAI_KEY),
        password or user,
        url.password or "",
        *dict(parse_qsl(url.query)).values(),
    ]
    secrets += [b64encode(f"{user}:{password}".encode()).decode()] if user or password else []
    for header in _environment("OPENAI_CUSTOM_HEADERS").splitlines():
        secrets += header.partition(":")[2].split()[-1:]
    secrets += [part for part in url.path.split("/") if len(part) >= 20]  # some gateways put the key in the path
    spellings = set()
    for secret in filter(None, secrets):
        spellings |= {secret, quote(secret, safe=""), html.escape(secret), json.dumps(secret)[1:-1]}
    return spellings
