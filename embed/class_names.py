"""The class names that `--classes` stands for."""

import re
from pathlib import Path

from copt_uda.classes import CLASS_SETS, class_key
from copt_uda.data_file import YAML_SUFFIXES, read_data_file
from copt_uda.errors import UserError, listing
from copt_uda.text.phrases import checked_phrase, read_small_file

MAX_CLASSES = 5000
MAX_NAME_LENGTH = 200
_MORE_THAN_A_NAME = re.compile(r"^\d+\s*[:,;=)]|^\d+\.?\s*$|^\d+\.\s|^[-*•]\s|^```|^[\[{]|\t|[:,;]$|^\".*\"$")
"""A label value, bullet, second column, title or quotes, which would end up in the prompts."""


def read_class_names(argument: str) -> tuple[str, ...]:
    if class_set := CLASS_SETS.get(argument.lower()):
        return class_set.names
    path = Path(argument)
    if not path.is_file():
        raise UserError(
            f"--classes takes {listing(CLASS_SETS)}, a YAML data file, an artifact, or a text file with a name per "
            f"line. There is no file {argument}."
        )
    if path.suffix.lower() in YAML_SUFFIXES:
        places = {f"class {n}": name for n, name in enumerate(read_data_file(path).class_set().names, 1)}
    elif path.suffix.lower() == ".pt":
        from copt_uda.embeddings import load_embeddings

        places = {f"class {n}": name for n, name in enumerate(load_embeddings(path).classes, 1)}
    else:
        places = _lines(path)
    if len(places) > MAX_CLASSES:
        raise UserError(f"{path} has {len(places):,} classes, and the limit is {MAX_CLASSES:,}.")
    names: dict[str, str] = {}
    for place, typed in places.items():
        name = checked_phrase(typed, f"{path}, {place}: the class name", MAX_NAME_LENGTH)
        if not class_key(name):
            raise UserError(f"{path}, {place}: {name!r} is an empty class name. Fill it in or remove it.")
        if class_key(name) in names:
            raise UserError(f"{path}, {place}: {name!r} repeats {names[class_key(name)]!r}. Keep one.")
        names[class_key(name)] = name
    if len(names) < 2:
        raise UserError(f"CoPT needs at least two classes, and {path} has {len(names)}. Put one name on each line.")
    return tuple(names.values())


def _lines(path: Path) -> dict[str, str]:
    lines = {f"line {n}": line.strip() for n, line in enumerate(read_small_file(path).split("\n"), 1)}
    lines = {place: line for place, line in lines.items() if line and not line.startswith("#")}
    numbered = len(lines) > 1 and all(re.search(r"^\d+\s|[,;:=]\s*\d+$", line) for line in lines.values())
    for place, line in lines.items():
        if numbered or _MORE_THAN_A_NAME.search(line):
            raise UserError(
                f"{path}, {place}: {line[:60]!r} is not a plain class name. Write one name per line, without "
                "numbers, bullets, quotes or a title; label values belong in a .yaml data file."
            )
    return lines
