"""Attributes as a CSV file, for editing in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..errors import UserError
from ..io.files import atomic_path
from .phrases import read_small_file, tidy

_SEPARATORS = ",;\t|"
_NOT_TEXT = re.compile(r"'*+(?:[=+\-@#]|(?=.*\d)[\d\We]+$|(?:true|false)$)", re.IGNORECASE)
"""Cells that a spreadsheet takes for a formula, number, date or truth value, after any apostrophes."""
_SPREADSHEET_ERROR = re.compile(r"#(?:NAME\?|VALUE!|REF!|DIV/0!|NUM!|NULL!|N/A|ERROR!)|Err:\d+")


def as_text_cell(text: str) -> str:
    return f"'{text}" if _NOT_TEXT.match(text) else text


def _from_text_cell(cell: str) -> str:
    return cell.removeprefix("'") if _NOT_TEXT.match(cell) else cell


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


def _column_names(cells: Sequence[str]) -> list[str]:
    return [tidy(cell).strip('"').lower().removesuffix("s") for cell in cells]


def _find_header(lines: Sequence[str], path: Path) -> tuple[int, str, list[str]]:
    """The header's line number, the separator that it uses, and its column names."""
    for number, line in enumerate(lines[:100], 1):
        for separator in _SEPARATORS:
            names = _column_names(next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True)))
            if "domain" in names and "attribute" in names:
                if names.count("domain") + names.count("attribute") > 2:
                    raise UserError(f"{path}, line {number}: domain or attribute heads two columns. Keep one.")
                return number, separator, names
    raise UserError(
        f"{path} has no header row with the columns domain and attribute. "
        "`copt-prompts export` writes a file to start from."
    )


def read_csv_rows(path: Path) -> Iterator[tuple[int, str, str]]:
    """Each row's line number, domain and attribute. Other columns, titles and empty rows are passed over."""
    lines = io.StringIO(read_small_file(path)).readlines()
    header, separator, names = _find_header(lines, path)
    width = max(column for column, name in enumerate(names, 1) if name)
    reader = csv.reader(lines[header:], delimiter=separator, skipinitialspace=True, strict=True)
    line = header + 1
    try:
        for row in reader:
            cells = [tidy(cell) for cell in row] + [""] * (width - len(row))
            domain, attribute = cells[names.index("domain")], cells[names.index("attribute")]
            if any(cells[width:]):
                raise UserError(
                    f"{path}, line {line} has more cells than the header. "
                    f'Put "quotes" round a text that holds {separator!r}, or give the column a name.'
                )
            if broken := [cell for cell in (domain, attribute) if _SPREADSHEET_ERROR.fullmatch(cell)]:
                raise UserError(
                    f"{path}, line {line} holds the spreadsheet error {broken[0]}. "
                    "Type the text again, after an apostrophe."
                )
            if (domain or attribute) and _column_names([domain, attribute]) != ["domain", "attribute"]:
                yield line, _from_text_cell(domain), _from_text_cell(attribute)
            line = header + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {line} is not valid CSV ({error}). Check its quotes.") from None
