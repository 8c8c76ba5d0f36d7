"""The embedding artifact: a text embedding for each class, and what it was made from."""

import hashlib
import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor

from .classes import class_key
from .cli import quoted
from .errors import UserError, listing
from .io.files import atomic_path, check_format_version

FORMAT_VERSION = 1
_REMAKE = "Make one with `copt-embed`."


@dataclass(frozen=True, eq=False)
class Embeddings:
    embeddings: Tensor
    """K×D float32, a row for each of `classes`."""
    classes: tuple[str, ...]
    domains: tuple[str, ...] = ()
    """Empty if the template uses no attributes."""
    domain_means: dict[str, Tensor] = field(default_factory=dict)
    """K×D for each domain: the mean over that domain's prompts alone."""
    encoder: str = ""
    model: str = ""
    template: str = ""
    attributes: dict[str, list[str]] = field(default_factory=dict)
    attributes_file: str = ""
    sources: dict[str, str] = field(default_factory=dict)
    """Who gave each domain's attributes: `paper`, an LLM's name, or `user`."""

    @cached_property
    def content_hash(self) -> str:
        """SHA-256 of the vectors and of what decides them; where the attributes were kept is left out."""
        recipe = [self.classes, self.domains, self.encoder, self.model, self.template, self.attributes]
        digest = hashlib.sha256(json.dumps(recipe).encode())
        for vectors in (self.embeddings, *self.domain_means.values()):
            digest.update(vectors.detach().cpu().numpy().tobytes())
        return digest.hexdigest()

    def rows_for(self, names: Sequence[str], classes_argument: str) -> Tensor:
        """The embeddings of `names`, in their order. `classes_argument` is their `copt-embed --classes`."""
        indices = {class_key(name): index for index, name in enumerate(self.classes)}
        if missing := [name for name in names if class_key(name) not in indices]:
            raise UserError(
                f"The embeddings lack {len(missing)} of the data's classes: {listing(missing, 30)}. "
                f"Make embeddings that have them:\n  {self._command(classes_argument)}"
            )
        return self.embeddings[[indices[class_key(name)] for name in names]]

    def _command(self, classes_argument: str) -> str:
        options = {
            "--encoder": self.encoder,
            "--model": self.model,
            "--template": self.template,
            "--attributes": self.attributes_file if Path(self.attributes_file).is_file() else "",
            "--classes": classes_argument,
        }
        return quoted("copt-embed", *chain.from_iterable(pair for pair in options.items() if pair[1]))


def save_embeddings(embeddings: Embeddings, path: str | Path) -> None:
    """Write a new artifact. An existing file raises FileExistsError and stays as it is."""
    embeddings = replace(embeddings, embeddings=embeddings.embeddings.detach().to("cpu", torch.float32))
    content = {
        "format_version": FORMAT_VERSION,
        **{entry.name: getattr(embeddings, entry.name) for entry in fields(embeddings)},
        "classes": list(embeddings.classes),
        "domains": list(embeddings.domains),
        "content_hash": embeddings.content_hash,
    }
    with atomic_path(Path(path), overwrite=False) as scratch, scratch.open("wb") as file:
        torch.save(content, file)


def load_embeddings(path: str | Path) -> Embeddings:
    """Read an artifact that `copt-embed` wrote, without running any code in it."""
    path = Path(path)
    if not path.is_file():
        raise UserError(f"There is no embedding file {path}. {_REMAKE}")
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception:  # torch raises a dozen kinds for bytes that it cannot unpickle
            raise UserError(f"{path} is not an embedding artifact, or is cut short. {_REMAKE}") from None
    if not isinstance(content, dict) or "format_version" not in content:
        raise UserError(f"{path} is not a copt-uda embedding artifact. {_REMAKE}")
    check_format_version(content["format_version"], FORMAT_VERSION, path, "embedding artifact")
    if missing := [entry.name for entry in fields(Embeddings) if entry.name not in content]:
        raise UserError(f"{path} is not an embedding artifact: it has no {listing(missing, 3)}. {_REMAKE}")
    try:
        values = {entry.name: content[entry.name] for entry in fields(Embeddings)}
        values.update(classes=tuple(content["classes"]), domains=tuple(content["domains"]))
        loaded = Embeddings(**values)
        vectors = loaded.embeddings
        sound = (
            loaded.content_hash == content.get("content_hash")
            and vectors.dtype == torch.float32
            and vectors.shape[:-1] == (len(loaded.classes),)
            and bool(vectors.isfinite().all())
        )
    except (TypeError, AttributeError):
        sound = False
    if not sound:
        raise UserError(f"{path} is damaged, or was changed after it was written. {_REMAKE}")
    return loaded
