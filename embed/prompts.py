"""Prompts: a template filled with a class name and an attribute."""

import re
from collections.abc import Iterable

from copt_uda.errors import UserError
from copt_uda.text.phrases import checked_phrase, distinct

DEFAULT_TEMPLATE = "<class> with <attribute>"
MAX_TEMPLATE_LENGTH = 1000
_FIELD = re.compile(r"<([^<>]*)>|\{([^{}]*)\}")


class Template:
    def __init__(self, typed: str) -> None:
        self.text = _FIELD.sub(_field, checked_phrase(typed, "--template", MAX_TEMPLATE_LENGTH))
        self.uses_attributes = "<attribute>" in self.text
        if "<class>" not in self.text:
            raise UserError(
                f"--template {typed!r} has no <class> field, so all classes would be the same. "
                f"Write it like '{DEFAULT_TEMPLATE}' or 'a photo of a <class>'."
            )

    def prompts(self, name: str, attributes: Iterable[str]) -> list[str]:
        """A class's distinct prompts."""
        if not self.uses_attributes:
            return [self._filled(name, "")]
        return distinct(self._filled(name, re.sub("(?i)^with ", "", text)) for text in attributes)

    def _filled(self, name: str, attribute: str) -> str:
        values = {"<class>": " ".join(name.replace("_", " ").split()), "<attribute>": attribute}
        return _FIELD.sub(lambda match: values[match[0]], self.text)


def _field(match: re.Match[str]) -> str:
    name = match[0][1:-1].strip().lower()
    if name not in ("class", "attribute"):
        raise UserError(f"--template has the unknown field {match[0]}. Its fields are <class> and <attribute>.")
    return f"<{name}>"
