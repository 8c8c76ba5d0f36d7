"""An LLM's answers for several domains: saved ones where there are any, the rest asked at once."""

from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from tempfile import TemporaryFile

from copt_uda.cli import notice
from copt_uda.errors import UserError, listing
from copt_uda.text.attributes import Answer
from copt_uda.text.domains import canonical_domain

from .answer_cache import FOLDER, AnswerCache, SavedAnswer
from .chat import Chat, Reply
from .paper import question
from .replies import find_attributes
from .server import HIDDEN

CONCURRENT_REQUESTS = 8


def llm_answers(domains: Sequence[str], chat: Chat, *, refresh: bool) -> list[Answer]:
    server = chat.server
    model = chat.model if chat.settings.model or server.is_openai else "the model"
    answers = {}
    for domain in domains:
        if not refresh and (answer := AnswerCache(domain, chat).usable()):
            answers[domain] = answer
    if answers:
        authors = listing(sorted({answer.model for answer in answers.values()}))
        notice(f"Using the saved answers of {authors} for {listing(answers)}; --refresh asks again.")
    if unanswered := [domain for domain in domains if domain not in answers]:
        FOLDER.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=FOLDER).close()  # pay for nothing that cannot be saved
        notice(f"Asking {model} at {server.name} about {listing(unanswered)}.")
        if server.key and not (server.is_encrypted or server.is_local):
            notice(f"{server.key_variable} travels unencrypted, as the address starts with http, not https.")
        failures = []
        # Unlike an executor's threads, these do not hold up Ctrl-C until their requests time out.
        with ThreadPool(CONCURRENT_REQUESTS) as pool:
            results = {domain: pool.apply_async(_ask, (domain, chat)) for domain in unanswered}
            for domain, result in results.items():
                try:
                    answers[domain] = result.get()
                except (UserError, OSError) as error:
                    failures.append(f"  {domain}: {error}")
        if chat.reasoning_turned_off:
            notice(f"{chat.model} takes --temperature only with its reasoning off, so it answered without reasoning.")
        if failures:
            kept = f"The answers for {listing(answers)} are saved, and a rerun asks only for the rest."
            opening = f"No table was written, as asking {model} failed for:"
            raise UserError("\n".join([opening, *failures, *([kept] if answers else [])]))
    return [answers[domain].for_table() for domain in domains]


def _ask(domain: str, chat: Chat) -> SavedAnswer:
    """Ask about one domain, and once more if the reply is of no use."""
    for reply in chat.replies(question(domain)):
        try:
            return _parse_and_save(domain, reply, chat)
        except UserError as error:
            failure = error
    raise failure


def _parse_and_save(domain: str, reply: Reply, chat: Chat) -> SavedAnswer:
    """Save a reply as soon as it comes, even one that gives no attributes and so raises."""
    problem, attributes = reply.problem, []
    if not problem:
        try:
            attributes = [phrase for phrase in find_attributes(reply.text) if HIDDEN not in phrase]
        except UserError as error:
            problem = str(error)
    answer = SavedAnswer(
        domain=canonical_domain(domain),
        model=reply.model,
        server=chat.server.name,
        question=question(domain),
        reply=reply.text if attributes else chat.server.redact(reply.text, even_short=True),
        attributes=tuple(attributes),
    )
    path = AnswerCache(domain, chat).add(answer) if reply.text.strip() else None
    if not attributes:
        problem = problem or (
            f"no usable list of short phrases in the reply {chat.server.quoted(reply.text)}. "
            "Try another --model, or reword the domain."
        )
        raise UserError(f"{problem} The reply is in {path}." if path else problem)
    return answer
