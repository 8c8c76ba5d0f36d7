"""An LLM server's address and credentials, and keeping the credentials out of everything written."""

import html
import json
import os
import re
from base64 import b64encode
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from copt_uda.errors import UserError
from copt_uda.text.phrases import CONTROL

OPENAI_URL = "https://api.openai.com/v1"
HIDDEN = "[hidden]"
_SHORT = 8
"""Secrets below this length, such as the placeholders `x` and `EMPTY`, are also ordinary text."""


class Server:
    def __init__(self, base_url: str | None) -> None:
        self.key = os.environ.get("OPENAI_API_KEY", "").strip()
        typed = (base_url or os.environ.get("OPENAI_BASE_URL", "")).strip()
        if not (typed or self.key):
            raise UserError("No LLM is set. Set OPENAI_API_KEY for OpenAI, or give --base-url for another server.")
        if not re.fullmatch(r"[ -~]*", self.key):
            raise UserError("OPENAI_API_KEY holds a line break or a character outside ASCII. Copy it again.")
        try:
            url = urlsplit(typed or OPENAI_URL)
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        # A password with a bare / ? or # in it would pass as part of the path, and be printed.
        if not valid or CONTROL.search(typed) or "@" in url.path + url.query or url.fragment:
            raise UserError(
                "The base URL (--base-url or OPENAI_BASE_URL) should look like http://localhost:8000/v1, "
                "with any special characters in a password percent-encoded."
            )
        path = url.path.rstrip("/").removesuffix("/chat/completions")
        self.url = f"{url.scheme}://{url.netloc}{path}"
        self.query = dict(parse_qsl(url.query))
        self.is_openai = str(url.hostname).endswith((".openai.com", ".openai.azure.com"))

        user, password = unquote(url.username or ""), unquote(url.password or "")
        headers = [line.partition(":")[2] for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
        secrets = [self.key, password or user, url.password or "", *self.query.values()]
        secrets += [b64encode(f"{user}:{password}".encode()).decode()] if user or password else []
        secrets += [word for value in headers for word in value.split()[-1:]]
        secrets += [part for part in path.split("/") if len(part) >= 20]
        self._secrets = {
            form
            for secret in filter(None, secrets)
            for form in (secret, quote(secret, safe=""), html.escape(secret), json.dumps(secret)[1:-1])
        }
        self.identity = f"{url.scheme}://{url.netloc.rpartition('@')[2].lower()}{path}"
        """The address without user, password and query, which may change while the server stays the same."""
        self.name = self.redact(self.identity)

    def redact(self, text: str, *, short_too: bool = False) -> str:
        """`text` without the credentials, which servers sometimes echo."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= _SHORT:
                text = text.replace(secret, HIDDEN)
            elif short_too:
                text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text)
        return text

    def quoted(self, text: str) -> str:
        """A server's words for a message: one short line, without even short or half-masked keys."""
        text = re.sub(r"\bsk-[\w*.-]{6,}", HIDDEN, self.redact(text, short_too=True))
        line = CONTROL.sub("", " ".join(text.split()))
        return f'"{line[:300]}..."' if len(line) > 300 else f'"{line}"'


def server_is_set(base_url: str | None) -> bool:
    return bool(base_url or any(os.environ.get(f"OPENAI_{name}", "").strip() for name in ("API_KEY", "BASE_URL")))
