"""The attribute table: for each domain, the phrases that describe how its images look."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import UserError, listing
from ..io.files import atomic_path, check_format_version
from .attribute_csv import read_csv_rows
from .domains import canonical_domain, domain_key
from .phrases import checked_phrase, distinct
from .versions import TABLES

FORMAT_VERSION = 1
COLUMNS = ("domain", "rank", "attribute", "source", "question", "reply", "format_version")
MAX_DOMAINS = 32
MAX_DOMAIN_LENGTH = 100
MAX_ATTRIBUTES = 200
MAX_ATTRIBUTE_LENGTH = 1000
MAX_TABLE_BYTES = 20_000_000
_REMAKE = f"Make one with `{TABLES.command}`."


@dataclass(frozen=True)
class Answer:
    """One domain's part of a table."""

    domain: str
    attributes: tuple[str, ...]
    source: str
    """`paper`, the name of the LLM, or `user` for a CSV file."""
    question: str = ""
    reply: str = ""


def write_table(answers: Sequence[Answer], path: Path) -> None:
    import pandas as pd

    rows = []
    for answer in answers:
        for rank, attribute in enumerate(answer.attributes, 1):
            rows.append((answer.domain, rank, attribute, answer.source, answer.question, answer.reply, FORMAT_VERSION))
    with atomic_path(path, overwrite=False) as scratch, scratch.open("wb") as file:
        pd.DataFrame(rows, columns=list(COLUMNS)).to_parquet(file, index=False)


def read_table(path: Path) -> list[Answer]:
    """Read a parquet table, or a CSV file with `domain` and `attribute` columns."""
    if path.suffix.lower() == ".parquet":
        return _group_by_domain(_parquet_rows(path), path)
    rows = ((f"line {line}", Answer(domain, (text,), "user")) for line, domain, text in read_csv_rows(path))
    return _group_by_domain(rows, path)


def _parquet_rows(path: Path) -> Iterator[tuple[str, Answer]]:
    import pandas as pd
    import pyarrow as pa

    if path.stat().st_size > MAX_TABLE_BYTES:
        raise UserError(f"{path} is larger than the limit for an attribute table, {MAX_TABLE_BYTES:,} bytes.")
    with path.open("rb") as file:
        try:
            frame = pd.read_parquet(file)
        except (pa.ArrowException, OSError, ValueError, KeyError, TypeError):
            raise UserError(f"{path} is not a parquet file, or is cut short. {_REMAKE}") from None
    if "format_version" in frame and len(frame):
        check_format_version(frame["format_version"].tolist()[0], FORMAT_VERSION, path, "attribute table")
    if missing := [column for column in COLUMNS if column not in frame]:
        raise UserError(f"{path} is not an attribute table: it has no column {listing(missing)}. {_REMAKE}")
    texts = frame[["domain", "attribute", "source", "question", "reply"]].astype("string").fillna("")
    for number, (domain, attribute, *origin) in enumerate(texts.itertuples(index=False), 1):
        yield f"row {number}", Answer(domain, (attribute,), *origin)


def _group_by_domain(rows: Iterable[tuple[str, Answer]], path: Path) -> list[Answer]:
    """Check rows of one attribute each, and join those of a domain."""
    answers: dict[str, Answer] = {}
    for place, row in rows:
        domain = checked_phrase(row.domain, f"{path}, {place}: the domain", MAX_DOMAIN_LENGTH)
        attribute = checked_phrase(row.attributes[0], f"{path}, {place}: the attribute", MAX_ATTRIBUTE_LENGTH)
        key = domain_key(domain)
        answer = answers.get(key) or replace(row, domain=canonical_domain(domain), attributes=())
        answers[key] = replace(answer, attributes=tuple(distinct([*answer.attributes, attribute])))
        if len(answers) > MAX_DOMAINS or len(answers[key].attributes) > MAX_ATTRIBUTES:
            raise UserError(
                f"{path} passes a limit at {place}: a table holds at most {MAX_DOMAINS} domains "
                f"of {MAX_ATTRIBUTES} attributes each."
            )
    if not answers:
        raise UserError(f"{path} holds no attributes. Add a row for each, below the header.")
    return list(answers.values())
