"""`copt-prompts`: from domains to an attribute table."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from copt_uda.cli import new_app, notice, quoted, run, say
from copt_uda.errors import UserError
from copt_uda.text.attribute_csv import write_csv
from copt_uda.text.attributes import MAX_DOMAIN_LENGTH, MAX_DOMAINS, read_table, write_table
from copt_uda.text.domains import domain_key
from copt_uda.text.phrases import checked_phrase
from copt_uda.text.versions import TABLES, check_new

from .paper import paper_answers, spelling_in_question
from .server import DEFAULT_MODEL, Server, server_is_set

app = new_app()
Table = Annotated[
    Path | None, typer.Argument(metavar="[FILE]", help="An attribute table. Default: the latest version.")
]


class _SeveralDomains(TyperCommand):
    """Reads `--domains a b` as `--domains a --domains b`, since an option takes a fixed number of values."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        option = ""
        for word in args:
            if word.startswith("-"):
                option = word.partition("=")[0]
            elif option == "--domains" and words[-1] != option:
                words.append(option)
            words.append(word)
        return super().parse_args(ctx, words)


def _distinct_domains(typed: Sequence[str]) -> list[str]:
    """The distinct domains, as they are put in the question."""
    domains: dict[str, str] = {}
    for name in ",".join(word.strip(", ") for word in typed).split(","):
        if name.startswith("-"):
            raise UserError(f"--domains needs one or more names before {name}, as in --domains synthetic real.")
        domain = spelling_in_question(checked_phrase(name, "A name after --domains", MAX_DOMAIN_LENGTH))
        domains.setdefault(domain_key(domain), domain)
        if len(domains) > MAX_DOMAINS:
            raise UserError(f"--domains takes at most {MAX_DOMAINS} domains.")
    return list(domains.values())


@app.callback(no_args_is_help=True)
def _about() -> None:
    """Describe how images of each domain look, in short phrases for `copt-embed`."""


@app.command(cls=_SeveralDomains)
def generate(
    domains: Annotated[list[str], typer.Option(metavar="A B ...", help="Such as: synthetic real.")],
    source: Annotated[
        Literal["paper", "llm"] | None, typer.Option(help="Default: llm if a key, base URL or model is set.")
    ] = None,
    model: Annotated[str | None, typer.Option(help=f"The LLM. Default: {DEFAULT_MODEL}.")] = None,
    base_url: Annotated[
        str | None, typer.Option(help="An OpenAI-compatible server. Default: OPENAI_BASE_URL, or OpenAI.")
    ] = None,
    api_key_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="The environment variable that holds the key for --base-url.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A new file. Default: data/attributes/vN.parquet.")] = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Ask again where an answer is saved.")] = False,
    timeout: Annotated[float, typer.Option(min=0.01, max=3600, help="Seconds to wait for each try.")] = 120,
    temperature: Annotated[
        float | None, typer.Option(min=0, max=2, help="Turns reasoning off where the model demands it.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Sent only if given.")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="Sent only if given.")] = None,
) -> None:
    """Ask an LLM about each domain, or take the paper's answers, and write a table."""
    names = _distinct_domains(domains)
    if out:
        check_new(out, ".parquet", "--out")
    if math.isnan(timeout + (temperature or 0)):
        raise UserError("--timeout and --temperature need numbers.")
    if source == "llm" or (source is None and (model or api_key_env is not None or server_is_set(base_url))):
        server = Server(base_url, api_key_env)
        from .chat import Chat, ChatSettings
        from .llm import llm_answers

        model = checked_phrase(model, "--model", 500) if model else None
        chat = Chat(server, ChatSettings(model, timeout, temperature, seed, max_tokens))
        answers = llm_answers(names, chat, refresh=refresh)
    else:
        answers = paper_answers(names)
        why = "" if source else ", as neither OPENAI_API_KEY nor a base URL is set"
        say(f"Using the paper's answers{why}.")
        if any(value is not None for value in (model, base_url, api_key_env, temperature, seed, max_tokens)):
            notice("No LLM was asked, so the options for one were not used.")
    for answer in answers:
        say(f"{answer.domain}: {len(answer.attributes)} attributes")
    TABLES.save(out, partial(write_table, answers), equals=lambda old: read_table(old) == answers)


@app.command()
def show(file: Table = None) -> None:
    """Print a table's attributes, and where they came from."""
    path = TABLES.given_or_latest(file)
    answers = read_table(path)
    say(str(path))
    for answer in answers:
        say(f"\n{answer.domain} (source: {answer.source})  {answer.question}".rstrip())
        for rank, attribute in enumerate(answer.attributes, 1):
            say(f"{rank:4}  {attribute}")


@app.command()
def export(
    file: Table = None,
    out: Annotated[Path | None, typer.Option(help="A new CSV file. Default: beside the table.")] = None,
) -> None:
    """Write a table as CSV, to edit in a spreadsheet."""
    path = TABLES.given_or_latest(file)
    answers = read_table(path)
    out = out or path.with_suffix(".csv")
    check_new(out, ".csv", "--out")
    write_csv({answer.domain: answer.attributes for answer in answers}, out)
    say(f"Wrote {out}. After editing it, run: copt-embed --attributes {quoted(out)}")


def main() -> None:
    run(app)
