"""Class embeddings: each class's prompts, encoded and averaged."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import torch
from torch import Tensor

from copt_uda.errors import UserError
from copt_uda.progress import track

from .encoder import TextEncoder
from .prompts import Template

PROMPTS_AT_ONCE = 2048
"""Classes are encoded in groups of about this many prompts, to keep memory flat."""


@torch.no_grad()
def class_means(
    encoder: TextEncoder,
    template: Template,
    names: Sequence[str],
    attributes: Mapping[str, Sequence[str]],
    batch_size: int,
) -> tuple[Tensor, dict[str, Tensor]]:
    """K×D means over each class's distinct prompts from all domains, and the same for each domain alone."""
    everything = [text for texts in attributes.values() for text in texts]
    prompts = {name: template.prompts(name, everything) for name in names}
    lengths = {name: _checked_lengths(encoder, prompts[name]) for name in names}
    size = max(1, PROMPTS_AT_ONCE // len(prompts[names[0]]))
    groups = [names[start : start + size] for start in range(0, len(names), size)]
    means: list[Tensor] = []
    for group in track(groups, "Encoding", len(groups), quiet=len(groups) == 1):
        texts = [prompt for name in group for prompt in prompts[name]]
        vectors = encode_all(encoder, texts, [n for name in group for n in lengths[name]], batch_size)
        for name, own in zip(group, vectors.split([len(prompts[name]) for name in group]), strict=True):
            position = {prompt.casefold(): index for index, prompt in enumerate(prompts[name])}
            domains = [[position[p.casefold()] for p in template.prompts(name, texts)] for texts in attributes.values()]
            means.append(torch.stack([own.mean(dim=0), *(own[domain].mean(dim=0) for domain in domains)]))
    overall, *by_domain = (part.clone() for part in torch.stack(means, dim=1))
    if not overall.isfinite().all():
        raise UserError(f"{encoder.model} gave values that are not finite. Try another --model.")
    return overall, dict(zip(attributes, by_domain, strict=True))


def encode_all(encoder: TextEncoder, prompts: Sequence[str], lengths: Sequence[int], batch_size: int) -> Tensor:
    """The prompts' vectors, in order. A batch holds prompts of one length, so no time goes on padding."""
    order = sorted(range(len(prompts)), key=lengths.__getitem__)
    batches = []
    for _, indices in groupby(order, key=lengths.__getitem__):
        alike = [prompts[index] for index in indices]
        try:
            batches += [encoder.encode(alike[i : i + batch_size]).cpu() for i in range(0, len(alike), batch_size)]
        except torch.OutOfMemoryError:
            raise UserError(f"The GPU ran out of memory. Give a --batch-size below {batch_size}.") from None
    return torch.cat(batches)[torch.tensor(order).argsort()]


def _checked_lengths(encoder: TextEncoder, prompts: Sequence[str]) -> list[int]:
    lengths = encoder.count_tokens(prompts)
    for prompt, length in zip(prompts, lengths, strict=True):
        if length > encoder.max_tokens:
            raise UserError(
                f"The prompt starting {prompt[:80]!r} is too long: it has {length} tokens, and "
                f"{encoder.model} takes {encoder.max_tokens}. Shorten the attribute, class name or template."
            )
    return lengths
