"""YAML that people type and read."""

from pathlib import Path
from typing import Any, ClassVar

import yaml

from ..errors import UserError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_ALIASES = 20
_KEPT_TAGS = {"tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"}

_HINTS = {
    "\t": " Indent with spaces, not tabs.",
    "\xa0": " It holds no-break spaces; replace them with plain ones.",
    "```": " Remove the Markdown fence lines.",
}


class _Loader(yaml.SafeLoader):
    """Leaves every scalar but null as text, for the schema to convert.

    YAML's own guesses would read a class called `no` as False and the label `010` as 8.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    depth = 0
    aliases = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.aliases += self.check_event(yaml.AliasEvent)
        self.depth += 1
        if self.depth > MAX_DEPTH or self.aliases > MAX_ALIASES:
            raise yaml.YAMLError(f"it has more than {MAX_DEPTH} levels or {MAX_ALIASES} aliases")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}")
                seen.add(key.value)
        return node


def parse_yaml(content: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(content, _Loader)
    except yaml.reader.ReaderError as error:
        raise UserError(f"{origin} is not UTF-8 text (byte {error.position}). Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        where = f"line {mark.line + 1}: " if mark else ""
        hints = "".join(hint for text, hint in _HINTS.items() if mark and text in (mark.buffer or ""))
        raise UserError(f"{origin} is not valid YAML: {where}{error.problem}.{hints}") from None
    except yaml.YAMLError as error:
        raise UserError(f"{origin} cannot be read: {error}.") from None


def read_yaml_mapping(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path} is a folder, not a YAML file." if path.is_dir() else f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit for a YAML file, {MAX_BYTES:,} bytes.")
    content = parse_yaml(path.read_bytes(), str(path))
    if content is None:
        raise UserError(f"{path} is empty.")
    if not isinstance(content, dict):
        raise UserError(f"{path} should hold `key: value` lines, with a space after each colon.")
    return content


def as_yaml(values: dict[str, Any]) -> str:
    return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True)
