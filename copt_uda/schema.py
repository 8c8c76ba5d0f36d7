"""Strict settings objects, whose errors name every wrong key at once."""

from collections.abc import Iterator
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from .errors import UserError, nearest


def plain_key(key: object) -> str:
    """A key as the schemas spell it: lower case, with underscores."""
    return str(key).strip().lower().replace("-", "_")


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _plain_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        plain = {plain_key(key): value for key, value in values.items()}
        if len(plain) < len(values):
            raise ValueError("a key is given twice, in different spellings")
        return plain

    @classmethod
    def parse(cls, values: Any, origin: str) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = "\n".join(f"  {line}" for line in cls._problems(error))
            raise UserError(f"{origin}:\n{problems}") from None

    @classmethod
    def dotted_keys(cls) -> Iterator[str]:
        for name, field in cls.model_fields.items():
            yield name
            for kind in (field.annotation, *get_args(field.annotation)):
                if isinstance(kind, type) and issubclass(kind, Schema):
                    yield from (f"{name}.{key}" for key in kind.dotted_keys())

    @classmethod
    def _problems(cls, error: ValidationError) -> Iterator[str]:
        for problem in error.errors()[:20]:
            key = ".".join(part for part in problem["loc"] if isinstance(part, str))
            key += "".join(f" (entry {part + 1})" for part in problem["loc"] if isinstance(part, int) and part)
            if problem["type"] == "extra_forbidden":
                keys = list(cls.dotted_keys())
                elsewhere = [known for known in keys if known.endswith(f".{problem['loc'][-1]}")]
                yield f"{key} is not a known key; the nearest is {nearest(key, elsewhere or keys)}"
            elif problem["type"] == "missing":
                yield f"{key} is missing"
            elif problem["type"] == "model_type":
                yield f"{key} should hold `key: value` entries, indented below it"
            else:
                message = problem["msg"].removeprefix("Value error, ")
                given = f" (found {problem['input'][:60]!r})" if isinstance(problem["input"], str) else ""
                yield f"{key}: {message}{given}" if key else message
