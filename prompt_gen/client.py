"""An openai client that sends a server nothing that was meant for another."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import openai

from copt_uda.errors import UserError

from .server import OPENAI_KEY, Server


def new_client(server: Server, timeout: float) -> openai.OpenAI:
    named_key = server.key_variable not in (None, OPENAI_KEY)
    try:
        with nullcontext() if server.gets_openai_variables else _without_openai_variables():
            return openai.OpenAI(
                api_key=server.key or "unused",  # the client wants one even for a local server
                base_url=server.url,
                # Otherwise an Authorization line in OPENAI_CUSTOM_HEADERS would replace the named key.
                default_headers={"Authorization": f"Bearer {server.key}"} if named_key else None,
                default_query=server.query,
                timeout=openai.Timeout(timeout, connect=min(timeout, 10)),
                http_client=openai.DefaultHttpxClient(
                    follow_redirects=False,  # they would carry custom headers to any host
                    trust_env=server.is_encrypted or not server.is_local,  # HTTP_PROXY would read a local server's key
                ),
            )
    except Exception as error:  # the HTTP library's own errors, for a bad host name or proxy
        raise UserError(
            f"The LLM client cannot start: {server.quoted(str(error))}. Check the base URL and any proxy."
        ) from None


@contextmanager
def _without_openai_variables() -> Iterator[None]:
    """The client has no switch that stops it from reading them when it is made."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_")}
    try:
        yield
    finally:
        os.environ.update(hidden)
