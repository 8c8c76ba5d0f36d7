"""From a table, class names and an encoder's name to an artifact."""

from collections.abc import Sequence
from pathlib import Path

from copt_uda.embeddings import Embeddings
from copt_uda.errors import UserError, listing
from copt_uda.text.attributes import Answer

from .averaging import class_means
from .encoder import TextEncoder
from .prompts import Template


def load_encoder(kind: str, model: str) -> TextEncoder:
    """Each library takes seconds to import, so only the chosen one is."""
    if kind == "clip":
        from .clip import ClipEncoder

        return ClipEncoder(model)
    if kind == "mistral":
        from .causal_lm import CausalLMEncoder

        return CausalLMEncoder(model)
    from .sentence import SentenceEncoder

    return SentenceEncoder(model)


def build_embeddings(
    kind: str,
    model: str,
    template: Template,
    names: Sequence[str],
    answers: Sequence[Answer],
    table: Path | None,
    batch_size: int,
) -> Embeddings:
    encoder = load_encoder(kind, model)
    attributes = {answer.domain: list(answer.attributes) for answer in answers}
    vectors, domain_means = class_means(encoder, template, names, attributes, batch_size)
    _, kinds, counts = vectors.unique(dim=0, return_inverse=True, return_counts=True)
    if twins := [name for name, count in zip(names, counts[kinds], strict=True) if count > 1]:
        raise UserError(f"{encoder.model} cannot tell {listing(twins)} apart. Rename them, or try another --model.")
    return Embeddings(
        embeddings=vectors,
        classes=tuple(names),
        domains=tuple(attributes),
        domain_means=domain_means,
        encoder=kind,
        model=encoder.model,
        template=template.text,
        attributes=attributes,
        attributes_file=str(table or ""),
        sources={answer.domain: answer.source for answer in answers},
    )
