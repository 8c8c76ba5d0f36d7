"""Attributes as a CSV file, for editing in a spreadsheet."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..io.csv_file import Table, as_text_cell
from ..io.files import atomic_path
from .phrases import read_small_file


def write_csv(attributes: Mapping[str, Sequence[str]], path: Path) -> None:
    # Excel needs the byte-order mark to read the file as UTF-8. The quotes keep a cell whole where
    # a spreadsheet also splits at semicolons.
    with (
        atomic_path(path, overwrite=False) as scratch,
        scratch.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        csv.writer(file).writerow(["domain", "rank", "attribute"])
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for domain, texts in attributes.items():
            for rank, text in enumerate(texts, 1):
                writer.writerow([as_text_cell(domain), rank, as_text_cell(text)])


def read_csv_rows(path: Path) -> Iterator[tuple[int, str, str]]:
    """Each row's line number, domain and attribute."""
    example = "`copt-prompts export` writes a file to start from."
    for line, (domain, attribute) in Table(read_small_file(path), path, ["domain", "attribute"], example):
        yield line, domain, attribute
