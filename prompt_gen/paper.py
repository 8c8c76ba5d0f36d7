"""The paper's question, and the answers that it published."""

import json
from collections.abc import Sequence
from importlib.resources import files

from copt_uda.errors import UserError, listing
from copt_uda.text.attributes import Answer
from copt_uda.text.domains import canonical_domain


def question(domain: str) -> str:
    return f"What makes a {domain} image look {domain}?"


def _published() -> dict[str, list[str]]:
    answers: dict[str, list[str]] = json.loads((files("copt_uda.paper") / "paper.json").read_bytes())
    return answers


def spelling_in_question(typed: str) -> str:
    """The paper's name for one of its domains, and any other as typed, so `MRI` stays `MRI`."""
    return canonical_domain(typed) if canonical_domain(typed) in _published() else typed


def paper_answers(domains: Sequence[str]) -> list[Answer]:
    published = _published()
    if unknown := [repr(domain) for domain in domains if domain not in published]:
        raise UserError(
            f"The paper has no answers for {listing(unknown)}; its domains are {listing(published)}. "
            "For others, ask an LLM (set OPENAI_API_KEY or give --base-url, with --source llm), "
            "or write your own attributes in a CSV file for `copt-embed --attributes`."
        )
    return [Answer(domain, tuple(published[domain]), "paper", question(domain)) for domain in domains]
