"""CSV files that people edit in a spreadsheet."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import UserError

SEPARATORS = ",;\t|"
_NOT_TEXT = re.compile(r"'*+(?:[=+\-@#]|(?=.*\d)[\d\We]+$|(?:true|false)$)", re.IGNORECASE)
"""Cells that a spreadsheet takes for a formula, number, date or truth value, after any apostrophes."""
_SPREADSHEET_ERROR = re.compile(r"#(?:NAME\?|VALUE!|REF!|DIV/0!|NUM!|NULL!|N/A|ERROR!)|Err:\d+")
_INVISIBLE = re.compile("[\u200b\ufeff\xad]")


def tidy(text: str) -> str:
    """One spelling for texts that look the same: composed accents, single spaces, nothing invisible."""
    return " ".join((text if text.isascii() else unicodedata.normalize("NFC", _INVISIBLE.sub("", text))).split())


def as_text_cell(text: str) -> str:
    return f"'{text}" if _NOT_TEXT.match(text) else text


def _from_text_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NOT_TEXT.match(cell) else cell


def _column_names(cells: Sequence[str]) -> list[str]:
    return [tidy(cell).strip('"').lower().rstrip("s") for cell in cells]


class Table:
    """The named columns of a CSV file's text. Other columns, titles and empty rows are passed over."""

    def __init__(self, text: str, path: Path, columns: Sequence[str], example: str, optional: Sequence[str] = ()):
        """`example` tells a user where to find a file with these columns."""
        self.path, self.lines = path, io.StringIO(text).readlines()
        self.wanted = _column_names([*columns, *optional])
        for number, line in enumerate(self.lines[:100], 1):
            for separator in SEPARATORS:
                names = _column_names(next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True)))
                if set(self.wanted[: len(columns)]) <= set(names):
                    if any(names.count(name) > 1 for name in self.wanted):
                        which = " or ".join([*columns, *optional])
                        raise UserError(f"{path}, line {number}: {which} heads two columns. Keep one.")
                    self.header, self.separator, self.names = number, separator, names
                    return
        which = f"{', '.join(columns[:-1])} and {columns[-1]}"
        raise UserError(f"{path} has no header row with the columns {which}. {example}")

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number, and its cells in the order of `columns` and `optional`."""
        width = max(column for column, name in enumerate(self.names, 1) if name)
        places = [self.names.index(name) if name in self.names else width for name in self.wanted]
        reader = csv.reader(self.lines[self.header :], delimiter=self.separator, skipinitialspace=True, strict=True)
        line = self.header + 1
        try:
            for row in reader:
                if any(map(tidy, row[width:])):
                    raise UserError(
                        f"{self.path}, line {line} has more cells than the header. "
                        f'Put "quotes" round a text that holds {self.separator!r}, or give the column a name.'
                    )
                cells = [tidy(row[place]) if place < len(row) else "" for place in places]
                if broken := next(filter(_SPREADSHEET_ERROR.fullmatch, cells), None):
                    raise UserError(
                        f"{self.path}, line {line} holds the spreadsheet error {broken}. "
                        "Type the text again, after an apostrophe."
                    )
                if any(cells) and _column_names(cells[:2]) != self.wanted[:2]:
                    yield line, list(map(_from_text_cell, cells))
                line = self.header + reader.line_num + 1
        except csv.Error as error:
            raise UserError(f"{self.path}, line {line} is not valid CSV ({error}). Check its quotes.") from None
